#pragma once

#include <atomic>

#include "mcpsidecar/record/journal.hpp"
#include "mcpsidecar/serve/config.hpp"

namespace mcpsidecar::serve {

// The server's signed journal, rotated at the configured size. Safe to share between threads.
class AuditLog {
 public:
  // `server_id` goes into the file's name, unless the configuration gives a path.
  AuditLog(const Config& config, const std::string& server_id);

  // Throws if the event can't be written. A rotation that fails is only reported, and the file goes on
  // growing.
  void append(std::string_view event, Json fields);
  // Why the latest event couldn't be written, if it couldn't and the log still takes none.
  std::optional<std::string> trouble();

 private:
  void remove_oldest_files() const;

  fs::path path_;
  Bytes file_size_;
  size_t files_kept_;
  record::Journal journal_;
  std::atomic<bool> has_warned_ = false;
  std::atomic<bool> is_failing_ = false;
};

}  // namespace mcpsidecar::serve
