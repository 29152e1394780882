#pragma once

#include <functional>
#include <optional>

#include "mcpsidecar/engine/container.hpp"
#include "mcpsidecar/policy/policy.hpp"
#include "mcpsidecar/run/options.hpp"
#include "mcpsidecar/runtime/upload.hpp"

namespace mcpsidecar::run {

// What the host gives one sandbox, the workload's or a stdio server's. Collected before any container starts.
struct SandboxInputs {
  Environment environment;
  std::optional<runtime::SourceTree> source;
  engine::Binds binds;
  // For an agent: the user's own files, and then its preset's.
  std::vector<spec::HomeFile> home_files;
};

// Throws if the host lacks what `policy` needs. `host` has the variables that the policy may pass on.
SandboxInputs collect_inputs(const policy::Policy& policy, const Options& options, const Environment& host);
// Uploads a sandbox's generated files and source. `pace` is called during the source's upload: it may block
// for back-pressure, or throw to abort.
void upload_inputs(link::Client& client, const policy::Policy& policy, const SandboxInputs& inputs,
                   const std::string& ca_bundle, const std::function<void()>& pace);

}  // namespace mcpsidecar::run
