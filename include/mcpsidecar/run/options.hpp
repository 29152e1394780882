#pragma once

#include <optional>
#include <string>

#include "mcpsidecar/base/files.hpp"
#include "mcpsidecar/base/text.hpp"
#include "mcpsidecar/named/detach.hpp"
#include "mcpsidecar/replay/recording.hpp"
#include "mcpsidecar/run/timings.hpp"
#include "mcpsidecar/runtime/host_options.hpp"
#include "mcpsidecar/runtime/published_ports.hpp"

namespace mcpsidecar::run {

// For a run of a named sandbox.
struct NamedOptions {
  // Locked by this process.
  std::shared_ptr<named::Store> store;
  // Whether the host's changes are brought in.
  bool syncs = true;
  // Clients wait at this socket until the workload has started.
  Fd control_socket;
  // Set by --detach.
  std::optional<named::Background> background;
  // Stores what the next start needs. Called when the workload has started.
  std::function<void(named::State&)> remember = [](named::State& /*state*/) {};
  // For an agent: the command that resumes its conversation.
  std::string resume_command;
  // Set if the run has no workload, and only collects the changes that this earlier one has left.
  fs::path collects_for;
};

// The settings of a run that come from the command line and not from the policy.
struct Options : runtime::HostOptions {
  fs::path base_directory = ".docker_sandbox";
  // The settings that flags added to the spec, as TOML.
  std::string spec_flags;
  // The run directory that --continue names. Empty without that flag.
  fs::path continued;
  // `records` is set by --record. `recording` is set by --replay, and answers in place of the upstreams.
  bool records = false;
  std::shared_ptr<replay::Recording> recording;
  std::shared_ptr<Timings> timings = std::make_shared<Timings>();
  bool shows_timings = false;
  bool terminal = false;
  Strings fail_on;
  std::shared_ptr<NamedOptions> named;
  std::shared_ptr<runtime::PublishedPorts> published = std::make_shared<runtime::PublishedPorts>();
  bool keep_container = false;
  bool demo = false;
};

}  // namespace mcpsidecar::run
