#pragma once

#include <functional>

#include <nlohmann/json.hpp>

#include "mcpsidecar/base/json.hpp"
#include "mcpsidecar/runtime/host_options.hpp"

namespace mcpsidecar::session {

// What sessions need from the process that runs them.
struct Host {
  // The label on the sessions' containers and networks, by which they are found and removed after a crash.
  std::string run_id;
  runtime::HostOptions options;
  // Stores an audit event, and throws if it can't.
  std::function<void(std::string_view event, Json fields)> record;
  // The prefix of each session's id.
  std::string id_prefix;
  // Empty if there are no snapshots.
  fs::path snapshot_folder;
};

}  // namespace mcpsidecar::session
