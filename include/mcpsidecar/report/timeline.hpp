#pragma once

#include <functional>

#include "mcpsidecar/record/stored_run.hpp"

namespace mcpsidecar::report {

// One thing that happened. A call's intent and its result make one moment.
struct Moment {
  // "model", "tool", "api", "egress" or "run"
  std::string_view kind;
  // "ok", "failed" or "refused"
  std::string_view status;
  std::string subject;
  // A few words on how it went.
  std::string note;
  const Json& record;
};

// Reads a run's journal once, and shows each moment to `visit`, in the order of their ends. Returns the
// members `events`, `calls`, `models`, `egress`, `refused` and `containment` of a digest.
Json read_timeline(const record::StoredRun& run, const std::function<void(const Moment&)>& visit);

}  // namespace mcpsidecar::report
