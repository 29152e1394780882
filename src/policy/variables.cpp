#include "mcpsidecar/policy/variables.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "mcpsidecar/policy/models.hpp"
#include "mcpsidecar/policy/network_settings.hpp"
#include "mcpsidecar/spec/layout.hpp"

namespace mcpsidecar::policy {
namespace {

Environment git_settings(const spec::Spec& spec) {
  Environment variables;
  size_t count = 0;
  const auto set = [&](const std::string& key, const std::string& value) {
    variables[fmt::format("GIT_CONFIG_KEY_{}", count)] = key;
    variables[fmt::format("GIT_CONFIG_VALUE_{}", count)] = value;
    variables["GIT_CONFIG_COUNT"] = std::to_string(++count);
  };
  // A mounted repository may belong to another user.
  if (!spec.mounts.empty()) set("safe.directory", "*");
  // git replaces a prefix, so the URL without ".git" serves for both forms.
  for (const spec::Api& remote : spec.git_remotes) {
    for (const std::string& other : remote.other_urls)
      set(fmt::format("url.{}.insteadOf", remote.intercepted.back()), other);
  }
  return variables;
}

Environment fixed_variables(const spec::Spec& spec, const Reachable& reachable) {
  const std::string home = spec.home();
  Environment variables{
      {"SANDBOX_AGENT_CONTAINER", "1"},
      {"HOME", home},
      {"USER", "sandbox"},
      {"TMPDIR", "/tmp"},
      {"XDG_CACHE_HOME", home + "/.cache"},
      {"XDG_CONFIG_HOME", home + "/.config"},
      {"XDG_DATA_HOME", home + "/.local/share"},
      {"XDG_STATE_HOME", home + "/.local/state"},
      {"XDG_RUNTIME_DIR", home},
      {"PYTHONUNBUFFERED", "1"},
      {"PYTHONDONTWRITEBYTECODE", "1"},
      {"PYTHONPATH", layout::kSource},
  };
  if (reachable.proxy) variables.merge(network_variables(spec));
  // npm's own prefix is in the read-only root.
  if (spec.is_development()) variables["NPM_CONFIG_PREFIX"] = home + "/.local";
  if (reachable.mcp) variables["MCP_SIDECAR_URL"] = sidecar_url("/mcp");
  if (spec.workspace) variables["GIT_CONFIG_SYSTEM"] = layout::kGitConfig;
  variables.merge(git_settings(spec));
  const auto add_those_of = [&](const auto& rows) {
    for (const auto& stated : rows) {
      for (const auto& [name, value] : stated.value->environment) variables[name] = value;
    }
  };
  add_those_of(spec.registries);
  add_those_of(spec.image.toolchains);
  add_those_of(spec.capabilities);
  return variables;
}

void add_stated_variables(const spec::Spec& spec, Variables& variables) {
  for (const auto& [variable, line] : spec.variables) {
    variables.fixed.erase(variable.name);
    if (variable.value) {
      variables.fixed[variable.name] = *variable.value;
    } else {
      variables.from_host.push_back(
          {{variable.name}, line, spec.name.empty() ? "environment_variables" : "env_from_host"});
    }
  }
}

void take_from_workload(Variables& variables, const std::string& name) {
  variables.fixed.erase(name);
  std::erase_if(variables.from_host, [&](const auto& grant) { return grant.value.name == name; });
}

void point_at_broker(const spec::Spec& spec, const spec::Api& api, Variables& variables) {
  for (const std::string& name : api.url_variables) {
    const auto taken = variables.fixed.find(name);
    if (api.dialect == spec::Dialect::kNone &&
        (taken != variables.fixed.end() || stated_variable(spec, name) != nullptr))
      throw spec::spec_error(spec.file, api.remote.line, "credentials", name + " is already set",
                             "name another with url_variable");
    take_from_workload(variables, name);
    variables.fixed[name] = sidecar_url(api.mount());
  }
  if (api.dialect == spec::Dialect::kNone) return;
  for (const std::string& name : spec::provider_of(api.dialect).other_url_variables) {
    if (stated_variable(spec, name) == nullptr) variables.fixed[name] = sidecar_url(api.mount());
  }
  for (const std::string& name : {api.key_variable, api.placeholder_variables.at(0)})
    take_from_workload(variables, name);
}

void point_at_provider(const spec::Spec& spec, const spec::Api& api, Variables& variables) {
  const std::string& key = api.placeholder_variables.at(0);
  for (const std::string& name : api.remote.stated ? api.url_variables : Strings()) {
    if (stated_variable(spec, name) == nullptr) variables.fixed[name] = api.remote.url;
  }
  if (stated_variable(spec, key) != nullptr) return;
  // The SDKs refuse to start without a key.
  if (api.key_variable.empty())
    variables.fixed[key] = "none";
  else
    variables.from_host.push_back({{key, api.key_variable}, api.remote.line, api.remote.reason});
}

// A header that the sidecar adds is no secret if the workload has it too.
void refuse_shared_secrets(const spec::Spec& spec, const spec::Remote& remote, const Variables& variables) {
  for (const auto& [variable, line, reason] : variables.from_host) {
    if (variable.key_source.empty() &&
        std::ranges::count(remote.headers, variable.name, &spec::Header::variable) != 0) {
      throw spec::spec_error(
          spec.file, line, reason,
          fmt::format("{} is kept from the workload by {}", variable.name, remote.reason),
          "take this entry out; to give the workload the same value, export it under a second name");
    }
  }
}

}  // namespace

std::string sidecar_url(const std::string& path) {
  return fmt::format("http://{}:{}{}", layout::kSidecarHost, layout::kSidecarPort, path);
}

Variables resolve_variables(const spec::Spec& spec, const Reachable& reachable, const Environment& of_agent) {
  Variables variables{fixed_variables(spec, reachable)};
  for (const auto& [name, value] : of_agent) variables.fixed[name] = value;
  add_stated_variables(spec, variables);
  for (const spec::Api& api : reachable.brokered) point_at_broker(spec, api, variables);
  for (const spec::Api& api : reachable.direct) point_at_provider(spec, api, variables);
  for (const spec::Api& api : reachable.brokered) refuse_shared_secrets(spec, api.remote, variables);
  for (const auto& server : spec.mcp ? spec.mcp->servers : std::vector<spec::Catalogue::Server>())
    refuse_shared_secrets(spec, server.remote, variables);
  return variables;
}

}  // namespace mcpsidecar::policy
