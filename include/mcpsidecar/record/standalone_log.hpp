#pragma once

#include <optional>

#include "mcpsidecar/record/call_log.hpp"

namespace mcpsidecar::record {

// The audit log of a sidecar that runs on its own, with its journal beside it as FILE.events. Sidecars that
// share an audit log at the same time take FILE.events.2 and so on, so each journal has one writer.
class StandaloneLog {
 public:
  // First records, as unfinished, the calls that a killed sidecar left open.
  explicit StandaloneLog(const fs::path& audit_log);

  void append(std::string_view event, Json fields);
  // Records the calls that are still open as unfinished, and refuses any more.
  void close();

 private:
  void take_over(const fs::path& journal);

  std::mutex mutex_;
  CallLog calls_;
  Fd lock_;
  std::optional<Journal> journal_;
};

}  // namespace mcpsidecar::record
