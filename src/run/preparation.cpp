#include "mcpsidecar/run/preparation.hpp"

#include "mcpsidecar/policy/secrets.hpp"
#include "mcpsidecar/policy/sessions.hpp"

namespace mcpsidecar::run {

Preparation prepare(const policy::Policy& policy, const Options& options, const Environment& host) {
  Preparation ready{.secrets = policy::sidecar_secrets(policy, host)};
  if (policy.has_workload) ready.workload = provide(policy, options, host);
  for (const policy::Policy& server : policy.servers)
    ready.servers[server.spec.name] = provide(server, options, host);
  for (const auto& stated : policy.spec.waived_layers) ready.waived.insert(stated.value);
  state_directory("runs");  // for the lease
  ready.images = engine::prepare_images(policy, {options.ca_bundle_pem, options.build_network});
  if (policy.has_sessions) {
    // Built now, so that no tool call waits for it.
    const policy::SessionRules rules = policy::code_execution_rules(policy.spec);
    for (const std::string& image : rules.images)
      engine::prepare_images(policy::session_policy(rules, image, rules.limits),
                             {options.ca_bundle_pem, options.build_network});
  }
  fit_to_image(ready.workload, ready.images.workload);
  for (auto& [name, provisions] : ready.servers) fit_to_image(provisions, ready.images.servers.at(name));
  return ready;
}

}  // namespace mcpsidecar::run
