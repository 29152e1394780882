#pragma once

#include <functional>

#include "mcpsidecar/record/stored_run.hpp"

namespace mcpsidecar::report {

// One entry of a run's timeline. A call's intent event and result event make one entry.
struct TimelineEntry {
  // "model", "action", "tool", "api", "egress" or "run"
  std::string_view kind;
  // "ok", "failed" or "refused"
  std::string_view status;
  std::string subject;
  // A few words on how it went.
  std::string note;
  const Json& record;
};

// Reads a run's journal once, and passes each entry to `visit` in order of completion. Returns the fields
// `events`, `calls`, `actions`, `models`, `egress`, `refused` and `containment` of a digest.
Json read_timeline(const record::StoredRun& run, const std::function<void(const TimelineEntry&)>& visit);

}  // namespace mcpsidecar::report
