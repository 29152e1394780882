#include "mcpsidecar/policy/agent.hpp"

#include <fmt/format.h>

#include <algorithm>

#include <boost/algorithm/string/replace.hpp>
#include <nlohmann/json.hpp>

#include "mcpsidecar/base/pattern.hpp"
#include "mcpsidecar/policy/variables.hpp"
#include "mcpsidecar/spec/layout.hpp"

namespace mcpsidecar::policy {
namespace {

void append(const spec::AgentSettings& more, spec::AgentSettings& settings) {
  std::ranges::copy(more.arguments, std::back_inserter(settings.arguments));
  std::ranges::copy(more.files, std::back_inserter(settings.files));
  std::ranges::copy(more.allowed_domains, std::back_inserter(settings.allowed_domains));
  for (const auto& [name, value] : more.environment) settings.environment[name] = value;
}

void fill_in(const std::string& variable, const std::string& value, spec::AgentSettings& settings) {
  const std::string mark = "${" + variable + "}";
  const std::string quoted = to_text(value);
  for (std::string& argument : settings.arguments) boost::replace_all(argument, mark, value);
  for (auto& [name, text] : settings.environment) boost::replace_all(text, mark, value);
  for (spec::HomeFile& file : settings.files)
    boost::replace_all(file.content, mark, file.merges ? quoted.substr(1, quoted.size() - 2) : value);
}

}  // namespace

spec::Dialect agent_dialect(const spec::Spec& spec, const Environment& host) {
  if (!spec.agent || spec.agent->auth.value == spec::Auth::kLogin) return spec::Dialect::kNone;
  const std::vector<spec::Dialect>& apis = spec.agent->preset.apis;
  if (std::ranges::count(apis, spec.model.dialect) != 0) return spec.model.dialect;
  const auto with_key = std::ranges::find_if(apis, [&](spec::Dialect each) {
    const auto key = host.find(spec::provider_of(each).key_variable);
    return key != host.end() && !key->second.empty();
  });
  return with_key != apis.end() ? *with_key : apis.front();
}

bool offers_mcp(const spec::Spec& spec) {
  return spec.mcp || spec.grants("mcp_client") || spec.grants(spec::kCodeExecution);
}

spec::AgentSettings agent_settings(const spec::Spec& spec, const Environment& host,
                                   const std::vector<spec::Api>& models) {
  if (!spec.agent) return {};
  const spec::AgentPreset& preset = spec.agent->preset;
  const auto api = std::ranges::find(models, agent_dialect(spec, host), &spec::Api::dialect);
  const bool is_brokered = api != models.end() && spec.model.broker;
  const std::map<std::string, bool> holds{
      {"api_key", api != models.end()},
      {"login", api == models.end()},
      {"mcp", offers_mcp(spec)},
      {"no_web_search", is_brokered && !any_pattern_matches(spec.model.rules.provider_tools, "web_search")}};
  spec::AgentSettings settings = preset.always;
  for (const auto& [condition, more] : preset.when) {
    if (holds.at(condition)) append(more, settings);
  }
  if (api != models.end())
    fill_in("MODEL_URL", is_brokered ? sidecar_url(api->mount()) : api->remote.url, settings);
  fill_in("MCP_URL", sidecar_url("/mcp"), settings);
  return settings;
}

std::string agent_launcher(const spec::AgentPreset& preset, const spec::AgentSettings& settings) {
  std::string script = fmt::format("exec {}/{}", layout::kAgentPrograms, preset.name);
  for (const std::string& argument : settings.arguments) script += " \\\n  " + shell_quote(argument);
  return script + " \\\n  \"$@\"\n";
}

}  // namespace mcpsidecar::policy
