#include "mcpsidecar/policy/models.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "mcpsidecar/policy/agent.hpp"

namespace mcpsidecar::policy {
namespace {

// If the spec sets an SDK's base URL variable, the broker uses that URL as its upstream.
void take_stated_url(const spec::Spec& spec, const Environment& host, const spec::Provider& provider,
                     spec::Remote& remote) {
  for (const std::string& name : provider.url_variables) {
    const auto* stated = stated_variable(spec, name);
    if (stated == nullptr) continue;
    if (remote.stated)
      throw spec::spec_error(spec.file, stated->line, "environment_variables",
                             name + " says where the model is, and so does another line");
    // If the host lacks it, the run stops later, as for any variable.
    if (!stated->value.value && !host.contains(name)) continue;
    remote = {std::string(trim(stated->value.value ? *stated->value.value : host.at(name))), remote.headers,
              stated->line, name};
    if (const auto url = Url::parse(remote.url); !url || !url->user_info.empty())
      throw spec::spec_error(spec.file, stated->line, "environment_variables",
                             name + " must be an http or https URL with no user name");
    return;
  }
}

spec::Api api_for(const spec::Spec& spec, const Environment& host, const spec::Provider& provider, int line,
                  const std::string& reason) {
  const spec::ModelSpec& model = spec.model;
  const bool configured = model.dialect == provider.dialect;
  spec::Api api{.name = provider.name,
                .service = spec::Service::kModel,
                .dialect = provider.dialect,
                .remote = {provider.base_url, configured ? model.remote.headers : std::vector<spec::Header>(),
                           line, reason, false},
                .routes = provider.routes,
                .key_variable = provider.key_variable,
                .url_variables = provider.url_variables,
                .placeholder_variables = {provider.key_variable},
                .idle_timeout = model.idle_timeout};
  api.routes.insert(api.routes.end(), model.extra_routes.begin(), model.extra_routes.end());
  if (configured && !model.remote.url.empty()) api.remote = model.remote;
  if (model.broker) take_stated_url(spec, host, provider, api.remote);
  // A server of one's own often needs no key.
  api.key_optional = api.remote.parsed().host != Url::parse(provider.base_url)->host;
  if (configured && model.key_variable) {
    api.key_variable = *model.key_variable;
    api.key_optional = false;
  }
  std::string& url = api.remote.url;
  url = without_trailing_slashes(url);
  // Anthropic's SDKs add "/v1" themselves.
  if (provider.dialect == spec::Dialect::kAnthropic && api.remote.parsed().target.ends_with("/v1"))
    url.resize(url.size() - 3);
  return api;
}

}  // namespace

const spec::Stated<spec::SpecVariable>* stated_variable(const spec::Spec& spec, const std::string& name) {
  const auto found =
      std::ranges::find(spec.variables, name, [](const auto& stated) { return stated.value.name; });
  return found == spec.variables.end() ? nullptr : &*found;
}

std::vector<spec::Api> model_apis(const spec::Spec& spec, const Environment& host) {
  std::vector<spec::Api> apis;
  for (const spec::Provider& provider : spec::all_providers()) {
    const auto by = std::ranges::find(spec.capabilities, provider.dialect,
                                      [](const auto& stated) { return stated.value->dialect; });
    if (agent_dialect(spec, host) == provider.dialect) {
      apis.push_back(api_for(spec, host, provider, spec.agent->line, "agent"));
    } else if (by != spec.capabilities.end()) {
      apis.push_back(api_for(spec, host, provider, by->line, by->value->name));
    } else if (spec.model.dialect == provider.dialect) {
      apis.push_back(api_for(spec, host, provider, spec.model.line, "[model]"));
    }
  }
  return apis;
}

}  // namespace mcpsidecar::policy
