#include "mcpsidecar/policy/secrets.hpp"

#include <fmt/format.h>

#include "mcpsidecar/base/text.hpp"
#include "mcpsidecar/crypto/hash.hpp"
#include "mcpsidecar/policy/models.hpp"
#include "mcpsidecar/spec/layout.hpp"

namespace mcpsidecar::policy {
namespace {

// The secret inside a Basic header, which a server could quote in plain text. Empty for any other header.
std::string password_in(std::string_view header) {
  const auto [scheme, encoded] = split_once(header, ' ');
  const std::string pair = lower(scheme) == "basic" ? base64_decode(encoded).value_or("") : "";
  const auto [user, password] = split_once(pair, ':');
  return std::string(password.empty() ? user : password);
}

bool is_set(const Environment& host, const std::string& name) {
  return host.contains(name) && !trim(host.at(name)).empty();
}

std::string key_from(const Environment& host, const std::string& name, const spec::Spec& spec, int line,
                     const std::string& reason) {
  if (is_set(host, name)) return spec::secret_from(host, name, spec.file, line);
  if (reason == "agent") {
    const spec::AgentPreset& preset = spec.agent.value().preset;
    throw Error("start", preset.name, name + " is not set",
                fmt::format("export {}{}", name,
                            preset.when.contains("login")
                                ? ". To log in with a subscription, pass --auth login to `mcpsidecar agent`"
                                : ""));
  }
  const bool by_capability = spec::find_capability(reason) != nullptr;
  throw spec::spec_error(spec.file, line, by_capability ? "capabilities" : "model",
                         fmt::format("{} needs {}, which is not set",
                                     by_capability ? fmt::format("\"{}\"", reason) : "it", name),
                         fmt::format("export {}, or try `mcpsidecar run --demo`, which needs no key", name));
}

}  // namespace

std::vector<const spec::Remote*> remotes_of(const Policy& policy) {
  std::vector<const spec::Remote*> remotes;
  remotes.reserve(policy.broker.apis.size());
  for (const spec::Api& api : policy.broker.apis) remotes.push_back(&api.remote);
  if (!policy.catalogue) return remotes;
  for (const auto& server : policy.catalogue->servers) remotes.push_back(&server.remote);
  return remotes;
}

Environment sandbox_environment(const Policy& policy, const Environment& host) {
  Environment variables = policy.environment;
  for (const auto& [variable, line, reason] : policy.host_variables) {
    if (variable.key_source.empty() && !host.contains(variable.name)) {
      throw spec::spec_error(policy.spec.file, line, reason,
                             fmt::format("{} is from_host, but is not set", variable.name),
                             fmt::format("export {}, or give it a value in the spec", variable.name));
    }
    variables[variable.name] = variable.key_source.empty()
                                   ? host.at(variable.name)
                                   : key_from(host, variable.key_source, policy.spec, line, reason);
  }
  // An agent asks its user about each key that it hasn't seen.
  const std::string placeholder =
      std::string(kPlaceholder) + (policy.spec.agent ? std::string(24, '0') : random_hex(12));
  for (const spec::Api& api : policy.broker.apis) {
    for (const std::string& name : api.placeholder_variables) variables.emplace(name, placeholder);
  }
  if (policy.python_guard()) variables["PYTHONPATH"].insert(0, fmt::format("{}:", layout::kPythonGuard));
  return variables;
}

Environment sidecar_secrets(const Policy& policy, const Environment& host) {
  Environment secrets;
  for (const spec::Remote* remote : remotes_of(policy)) {
    for (const spec::Header& header : remote->headers) {
      if (header.variable.empty()) continue;
      const std::string& value = secrets[header.variable] =
          spec::secret_from(host, header.variable, policy.spec.file, remote->line);
      if (const std::string password = header.basic_user.empty() ? password_in(header.before + value) : "";
          !password.empty())
        secrets[header.variable + " password"] = password;
      if (!header.basic_user.empty())
        secrets[header.secret_name()] = base64_encode(header.basic_user + ":" + value);
    }
  }
  for (const spec::Api& api : policy.broker.apis) {
    for (const std::string& name : api.url_variables) {
      if (const auto* stated = stated_variable(policy.spec, name); stated != nullptr && !stated->value.value)
        spec::secret_from(host, name, policy.spec.file, stated->line);
    }
    const std::string& name = api.key_variable;
    if (const auto* stated = stated_variable(policy.spec, name); stated != nullptr && stated->value.value) {
      secrets[name] = spec::secret_from({{name, *stated->value.value}}, name, policy.spec.file, stated->line);
    } else if (!name.empty() && (!api.key_optional || is_set(host, name))) {
      secrets[name] = key_from(host, name, policy.spec, api.remote.line, api.remote.reason);
    }
  }
  return secrets;
}

Strings secret_variables(const Policy& policy) {
  Strings names;
  for (const auto& [variable, line, reason] : policy.host_variables) {
    const auto* stated = stated_variable(policy.spec, variable.name);
    if (stated == nullptr || stated->value.secret)
      names.push_back(variable.key_source.empty() ? variable.name : variable.key_source);
  }
  for (const Policy& server : policy.servers)
    std::ranges::move(secret_variables(server), std::back_inserter(names));
  return names;
}

Environment with_made_up_secrets(const Policy& policy, Environment host) {
  const std::string made_up = "made-up-" + random_hex(8);
  for (const auto& grant : policy.host_variables) host[grant.value.key_source] = made_up;
  for (const spec::Provider& provider : spec::all_providers()) host[provider.key_variable] = made_up;
  for (const spec::Api& api : policy.broker.apis) host[api.key_variable] = made_up;
  for (const spec::Remote* remote : remotes_of(policy)) {
    for (const spec::Header& header : remote->headers) host[header.variable] = made_up;
  }
  host.erase("");
  return host;
}

}  // namespace mcpsidecar::policy
