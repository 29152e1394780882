#include "mcpsidecar/run/preparation.hpp"

#include "mcpsidecar/policy/secrets.hpp"
#include "mcpsidecar/policy/sessions.hpp"
#include "mcpsidecar/record/key.hpp"
#include "mcpsidecar/run/dockerfile.hpp"
#include "mcpsidecar/runtime/home.hpp"
#include "mcpsidecar/runtime/sandbox.hpp"

namespace mcpsidecar::run {

namespace {

Redactor record_redactor(const policy::Policy& policy, const Options& options, const Environment& host,
                         const Environment& of_sidecar) {
  Strings values;
  for (const auto& [name, value] : of_sidecar) values.push_back(value);
  for (const std::string& name : policy::secret_variables(policy)) {
    if (host.contains(name)) values.emplace_back(trim(host.at(name)));
  }
  if (options.proxy) values.push_back(percent_decoded(split_once(options.proxy->url.user_info, ':').second));
  return Redactor(values);
}

}  // namespace

Preparation prepare(const policy::Policy& policy, const Options& options, const Environment& host) {
  const Environment secrets = policy::sidecar_secrets(policy, host);
  Preparation ready{.key = record::own_key(),
                    .redactor = record_redactor(policy, options, host, secrets),
                    .secrets = secrets};
  if (policy.has_workload) ready.workload = collect_inputs(policy, options, host);
  for (const policy::Policy& server : policy.servers)
    ready.servers[server.spec.name] = collect_inputs(server, options, host);
  ready.waived = policy.spec.waived();
  state_directory("runs");  // for the lease
  options.timings->ended("read the spec and list the files");
  build_dockerfiles(policy, *options.engine, options.base_directory);
  ready.images = options.engine->prepare(policy);
  if (policy.has_sessions) {
    // Built now, so that no tool call waits for it.
    const policy::SessionRules rules = policy::code_execution_rules(policy.spec);
    for (const std::string& image : rules.images)
      options.engine->prepare(policy::session_policy(rules, image, rules.limits));
  }
  ready.workload.environment =
      runtime::merge_with_image(ready.workload.environment, policy, ready.images.workload);
  for (const policy::Policy& server : policy.servers) {
    Environment& environment = ready.servers.at(server.spec.name).environment;
    environment = runtime::merge_with_image(environment, server, ready.images.servers.at(server.spec.name));
  }
  options.timings->ended("find or build the images");
  return ready;
}

}  // namespace mcpsidecar::run
