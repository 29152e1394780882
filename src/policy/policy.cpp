#include "mcpsidecar/policy/policy.hpp"

#include <algorithm>

#include "mcpsidecar/policy/agent.hpp"
#include "mcpsidecar/policy/models.hpp"
#include "mcpsidecar/policy/registries.hpp"
#include "mcpsidecar/policy/sessions.hpp"
#include "mcpsidecar/spec/layout.hpp"

namespace mcpsidecar::policy {
namespace {

bool has_workload(Purpose purpose) {
  return purpose != Purpose::kServersOnHost && purpose != Purpose::kServersBehindSidecar;
}

bool starts_servers(Purpose purpose) { return purpose != Purpose::kReplay && purpose != Purpose::kSelfTest; }

bool runs_bundled_agent(const spec::Spec& spec) {
  return !spec.agent && spec.command.value.empty() && spec.source.value.empty() &&
         spec.grants("openai_agents") && spec.grants("mcp_client");
}

Strings command_of(const spec::Spec& spec, const Strings& given) {
  if (!given.empty()) return given;
  if (spec.agent && spec.command.value.empty()) return {spec.agent->preset.name};
  return runs_bundled_agent(spec) ? Strings{"python", "-m", "sandbox_agent"} : spec.command.value;
}

std::string working_directory_of(const spec::Spec& spec) {
  const bool has_source = !spec.source.value.empty() || runs_bundled_agent(spec);
  return has_source && !spec.workspace ? layout::kSource : layout::kWork;
}

// Every server that the spec names, whether or not this command uses it.
std::optional<spec::Catalogue> stated_catalogue(const spec::Spec& spec, const Environment& host) {
  std::optional<spec::Catalogue> catalogue = spec.mcp;
  if (const auto line = spec.grants("mcp_client"); line && !catalogue) {
    catalogue = spec::default_catalogue(host);
    for (spec::Catalogue::Server& server : catalogue->servers) server.remote.line = *line;
  }
  if (catalogue && spec.served_files) catalogue->files = *spec.served_files;
  if (spec.grants(spec::kCodeExecution)) {
    if (!catalogue) catalogue.emplace();
    catalogue->servers.push_back(code_execution_server(spec));
  }
  return catalogue;
}

std::optional<spec::Catalogue> catalogue_for(Purpose purpose, std::optional<spec::Catalogue> stated,
                                             const spec::Spec& spec) {
  if (!stated) return stated;
  std::erase_if(stated->servers, [&](const spec::Catalogue::Server& server) {
    if (purpose == Purpose::kSelfTest) return server.builtin || spec.mcp;
    return server.builtin && !has_workload(purpose);
  });
  return stated;
}

std::optional<Egress> egress_for(Purpose purpose, Egress stated) {
  if (purpose == Purpose::kReplay)
    return Egress{.workload = {.name = "workload", .intercepted = stated.workload.intercepted},
                  .sidecar = stated.sidecar ? std::optional(ClientEgress{"sidecar"}) : std::nullopt};
  if (purpose == Purpose::kSelfTest) stated.servers.clear();
  if (!has_workload(purpose)) stated.workload = {"workload"};
  if (purpose == Purpose::kServersOnHost) {
    if (stated.servers.empty()) return std::nullopt;
    stated.sidecar.reset();
  }
  return stated;
}

void relay_to(const spec::Remote& remote, std::vector<spec::Relay>& relays) {
  const std::uint16_t port = remote.parsed().port;
  if (remote.is_on_host() && std::ranges::count(relays, port, &spec::Relay::sandbox_port) == 0)
    relays.push_back({port, port});
}

std::vector<spec::Relay> workload_relays(Purpose purpose, const spec::Spec& spec,
                                         const std::vector<spec::Api>& direct) {
  std::vector<spec::Relay> relays;
  if (purpose == Purpose::kReplay) return relays;
  for (const spec::HostService& service : spec.host_services) relays.push_back(service.relay);
  for (const spec::Api& api : direct) relay_to(api.remote, relays);
  return relays;
}

std::vector<spec::Relay> sidecar_relays(Purpose purpose, const std::optional<spec::Catalogue>& catalogue,
                                        const std::vector<spec::Api>& brokered) {
  std::vector<spec::Relay> relays;
  if (purpose == Purpose::kDemo || !starts_servers(purpose)) return relays;
  for (const spec::Api& api : brokered) relay_to(api.remote, relays);
  if (!catalogue) return relays;
  for (const spec::Catalogue::Server& server : catalogue->servers) relay_to(server.remote, relays);
  return relays;
}

std::vector<Policy> server_policies(Purpose purpose, const spec::Spec& spec, const Environment& host) {
  std::vector<Policy> policies;
  if (!starts_servers(purpose)) return policies;
  policies.reserve(spec.servers.size());
  for (const spec::Spec& server : spec.servers) policies.push_back(resolve(server, host));
  return policies;
}

// The broker tries them in this order, so that no wider entry gets round the rules of a git remote.
std::vector<spec::Api> other_apis(const spec::Spec& spec, const Environment& host) {
  std::vector<spec::Api> apis = spec.git_remotes;
  std::ranges::copy(spec.credentials, std::back_inserter(apis));
  std::ranges::move(registry_apis(spec, host), std::back_inserter(apis));
  return apis;
}

Reachable reachable_from(const spec::Spec& spec, const std::vector<spec::Api>& models,
                         const std::vector<spec::Api>& others, bool has_mcp) {
  Reachable reachable{.mcp = has_mcp};
  (spec.model.broker ? reachable.brokered : reachable.direct) = models;
  reachable.brokered.insert(reachable.brokered.end(), others.begin(), others.end());
  reachable.proxy = spec.grants("network") || spec.agent || has_mcp || !models.empty() || !others.empty();
  return reachable;
}

}  // namespace

Policy resolve(spec::Spec spec, const Environment& host, Purpose purpose, const Strings& command) {
  const bool workload = has_workload(purpose);
  if (purpose == Purpose::kReplay) spec.host_services.clear();
  if (!workload) spec.workspace.reset();
  const std::vector<spec::Api> models = model_apis(spec, host);
  const std::optional<spec::Catalogue> catalogue = stated_catalogue(spec, host);
  const std::vector<spec::Api> others = other_apis(spec, host);
  const Reachable reachable = reachable_from(spec, models, others, catalogue.has_value());
  const spec::AgentSettings agent = agent_settings(spec, host, models);
  for (const spec::HostRule& rule : agent.allowed_domains)
    spec.allowed_domains.push_back({rule, std::max(spec.agent->line, spec.agent->auth.line)});
  Variables variables = resolve_variables(spec, reachable, agent.environment);
  // The probes' sandbox has no workspace, and so not the file that this names.
  if (purpose == Purpose::kSelfTest) variables.fixed.erase("GIT_CONFIG_SYSTEM");
  return {
      .spec = spec,
      .command = workload ? command_of(spec, command) : Strings(),
      .bundled_agent = runs_bundled_agent(spec),
      .agent = agent,
      .working_directory = working_directory_of(spec),
      .environment = variables.fixed,
      .host_variables = workload ? variables.from_host : Grants<HostVariable>(),
      .confinement = workload_confinement(spec, workload_relays(purpose, spec, reachable.direct)),
      .egress = reachable.proxy ? egress_for(purpose, resolve_egress(spec, catalogue ? &*catalogue : nullptr,
                                                                     models, others))
                                : std::nullopt,
      .catalogue = catalogue_for(purpose, catalogue, spec),
      .broker = workload ? spec::BrokerConfig{reachable.brokered, spec.model.rules} : spec::BrokerConfig(),
      .sidecar_relays = sidecar_relays(purpose, catalogue, reachable.brokered),
      .servers = server_policies(purpose, spec, host),
      .has_sessions = workload && starts_servers(purpose) && spec.grants(spec::kCodeExecution),
      .has_workload = workload,
      .has_sidecar =
          workload ? catalogue || !reachable.brokered.empty() : purpose == Purpose::kServersBehindSidecar,
      .replays = purpose == Purpose::kReplay};
}

}  // namespace mcpsidecar::policy
