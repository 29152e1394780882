#include "mcpsidecar/run/sandbox_inputs.hpp"

#include <nlohmann/json.hpp>

#include "mcpsidecar/base/embedded.hpp"
#include "mcpsidecar/generate/record_files.hpp"
#include "mcpsidecar/policy/agent.hpp"
#include "mcpsidecar/policy/network_settings.hpp"
#include "mcpsidecar/policy/secrets.hpp"
#include "mcpsidecar/run/binds.hpp"
#include "mcpsidecar/run/user_files.hpp"
#include "mcpsidecar/spec/layout.hpp"

namespace mcpsidecar::run {

SandboxInputs collect_inputs(const policy::Policy& policy, const Options& options, const Environment& host) {
  SandboxInputs inputs{.environment = policy::sandbox_environment(policy, host),
                       .binds = binds_for(policy.spec, options.base_directory)};
  if (const fs::path& source = policy.spec.source.value; !source.empty()) {
    inputs.source.emplace(source, fs::weakly_canonical(fs::absolute(options.base_directory / "runs")),
                          policy.confinement.folder(layout::kSourceRoot));
  }
  if (policy.spec.agent) inputs.home_files = read_user_files(*policy.spec.agent, host);
  std::ranges::copy(policy.agent.files, std::back_inserter(inputs.home_files));
  return inputs;
}

void upload_inputs(link::Client& client, const policy::Policy& policy, const SandboxInputs& inputs,
                   const std::string& ca_bundle, const std::function<void()>& pace) {
  FileSet files{{layout::kContext, to_document(generate::workload_context(policy))}};
  if (policy.egress) files.merge(policy::network_files(ca_bundle));
  if (policy.python_guard())
    files[fs::path(layout::kPythonGuard) / "sitecustomize.py"] =
        embedded_file("src/run/assets/sitecustomize.py");
  if (policy.spec.agent)
    files[layout::kAgentLauncher] = policy::agent_launcher(policy.spec.agent->preset, policy.agent);
  if (policy.bundled_agent) {
    for (const auto& [name, content] : embedded_folder("agent/"))
      files[fs::path(layout::kSource) / name] = content;
  }
  for (const auto& [path, content] : files) runtime::upload_file(client, path, content);
  client.send_file({link::FileChange::Operation::kDirectory, layout::kSource});
  if (inputs.source) inputs.source->upload(client, layout::kSource, pace);
}

}  // namespace mcpsidecar::run
