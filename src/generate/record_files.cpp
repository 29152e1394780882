#include "mcpsidecar/generate/record_files.hpp"

#include <fmt/format.h>

#include <nlohmann/json.hpp>

#include "mcpsidecar/generate/image.hpp"
#include "mcpsidecar/generate/seccomp.hpp"
#include "mcpsidecar/policy/packages.hpp"
#include "mcpsidecar/spec/layout.hpp"

namespace mcpsidecar::generate {
namespace {

template <typename Rule>
Json texts_of(const policy::Grants<Rule>& grants, Json list = Json::array()) {
  for (const auto& grant : grants) list.push_back(grant.value.text());
  return list;
}

Json describe(const policy::ClientEgress& client) {
  return {{"allowed_domains", texts_of(client.trusted_hosts, texts_of(client.hosts))},
          {"allowed_ip_addresses", texts_of(client.addresses)},
          {"closed", texts_of(client.closed_addresses, texts_of(client.closed_hosts))},
          {"intercepted", texts_of(client.intercepted)}};
}

Json describe(const policy::Egress& egress) {
  Json servers = Json::object();
  for (const auto& [name, client] : egress.servers) servers[name] = describe(client);
  return {{"denied_domains", texts_of(egress.denied)},
          {"servers", servers},
          {"workload", describe(egress.workload)},
          {"sidecar", egress.sidecar ? describe(*egress.sidecar) : Json()}};
}

Json or_null(std::uint64_t limit) { return limit == spec::kUnlimited ? Json() : Json(limit); }

Json variables_of(const spec::Remote& remote) {
  Json names = Json::object();
  for (const spec::Header& header : remote.headers) {
    if (!header.variable.empty()) names[header.name] = header.variable;
  }
  return names;
}

Json describe(const spec::Catalogue::Server& server) {
  Json rules = Json::object();
  for (const auto& [tool, rule] : server.rules)
    rules[tool] = {{"arguments", parse_json(rule.arguments).value_or(Json())},
                   {"max_calls", or_null(rule.max_calls)}};
  return {{"tools", server.tools},
          {"prompts", server.prompts},
          {"resources", server.resources},
          {"prefix", server.prefix},
          {"inputs", server.inputs},
          {"rules", rules},
          {"timeout_ms", server.timeout.count()},
          {"headers_from_host", variables_of(server.remote)}};
}

// Only the origin of a URL is shown, since a path or a query can hold a token.
Json describe(const spec::Catalogue& catalogue, const std::vector<policy::Policy>& sandboxes) {
  Json result{{"tools", Json::array()},
              {"resources", Json::array()},
              {"upstreams", Json::object()},
              {"servers", Json::object()},
              {"locked", !catalogue.lock.empty()}};
  for (const auto& tool : catalogue.tools) result["tools"].push_back(tool.name);
  for (const auto& [uri, file] : catalogue.files) result["resources"].push_back(uri);
  for (const auto& server : catalogue.servers) {
    if (!server.remote.url.empty()) result["upstreams"][server.name] = server.remote.parsed().origin();
    if (catalogue.tools.empty()) result["servers"][server.name] = describe(server);
  }
  for (const policy::Policy& each : sandboxes) {
    Json& sandbox = result["servers"][each.spec.name]["sandbox"] = resolved_profile(each);
    for (const char* key : {"egress", "sidecar", "broker"}) sandbox.erase(key);
  }
  return result;
}

Json describe(const spec::BrokerConfig& broker) {
  const spec::ModelRules& rules = broker.model;
  Json result{{"models", Json::object()},
              {"credentials", Json::object()},
              {"max_total_tokens", or_null(rules.max_total_tokens)},
              {"max_requests", or_null(rules.max_requests)},
              {"allowed_models", rules.allowed_models},
              {"provider_tools", rules.provider_tools},
              {"url_inputs", rules.url_inputs},
              {"record_actions", rules.record_actions}};
  for (const spec::Api& api : broker.apis) {
    Json entry{{"origin", api.remote.parsed().origin()},
               {"routes", Json::array()},
               {"headers_from_host", variables_of(api.remote)},
               {"idle_timeout_ms", api.idle_timeout.count()}};
    for (const spec::Route& route : api.routes) entry["routes"].push_back(route.method + " " + route.path);
    if (!api.key_variable.empty()) entry["key_from_host"] = api.key_variable;
    for (const std::string& url : api.intercepted) entry["intercepted"].push_back(split_once(url, '?').first);
    switch (api.service) {
      case spec::Service::kModel:
        result["models"][api.name] = std::move(entry);
        break;
      case spec::Service::kCredentials:
        entry["max_requests"] = or_null(api.max_requests);
        result["credentials"][api.name] = std::move(entry);
        break;
      case spec::Service::kGit:
        entry.update(
            {{"push", api.push.branches}, {"push_tags", api.push.tags}, {"delete", api.push.deletes}});
        result["git_remotes"][api.name] = std::move(entry);
        break;
      case spec::Service::kRegistry:
        result["registries"][api.name].push_back(std::move(entry));
    }
  }
  return result;
}

Json describe_limits(const policy::Confinement& confinement) {
  const spec::Limits& limits = confinement.limits;
  return {{"memory_bytes", limits.memory},
          {"hard_memory_bytes", confinement.hard_memory()},
          {"cpus", limits.cpus},
          {"pids", limits.pids},
          {"open_files", limits.open_files},
          {"file_size_bytes", confinement.file_size()},
          {"timeout_ms", limits.timeout == spec::kNoTimeout ? Json() : Json(limits.timeout.count())},
          {"logs_bytes", limits.logs}};
}

}  // namespace

Strings waived_names(const policy::Policy& policy) {
  Strings names;
  for (const auto& stated : policy.spec.waived_layers) names.emplace_back(spec::info_of(stated.value).name);
  return names;
}

Json resolved_profile(const policy::Policy& policy) {
  const policy::Packages packages = policy::packages_of(policy.spec);
  Json profile{
      {"profile_name", spec::name_of(policy.spec.profile.value)},
      {"capabilities", Json::array()},
      {"command", policy.command},
      {"source", policy.spec.source.value.empty() ? Json() : Json(policy.spec.source.value.string())},
      {"working_directory", policy.working_directory},
      {"user", layout::kUser},
      {"environment", policy.environment},
      {"environment_from_host", Json::array()},
      {"image",
       {{"base", policy::base_image(policy.spec)},
        {"apt", packages.apt},
        {"pip", packages.pip},
        {"npm", packages.npm}}},
      {"limits", describe_limits(policy.confinement)},
      {"syscalls", policy.confinement.syscalls},
      {"waived_layers", waived_names(policy)},
      {"python_guard", policy.python_guard()},
      {"egress", policy.egress ? describe(*policy.egress) : Json()},
      {"sidecar", policy.catalogue ? describe(*policy.catalogue, policy.servers) : Json()},
      {"broker", policy.broker.apis.empty() ? Json() : describe(policy.broker)},
  };
  for (const auto& stated : policy.spec.capabilities) profile["capabilities"].push_back(stated.value->name);
  for (const auto& grant : policy.host_variables)
    profile["environment_from_host"].push_back(grant.value.name);
  for (const spec::Mount& mount : policy.spec.mounts)
    profile["mounts"].push_back(
        {{"source", mount.source.string()}, {"target", mount.target}, {"read_only", mount.read_only}});
  for (const auto& [relay, name, line] : policy.spec.host_services)
    profile["host_services"].push_back(
        {{"port", relay.host_port}, {"sandbox_port", relay.sandbox_port}, {"name", name}});
  for (const spec::Relay& relay : policy.sidecar_relays)
    profile["sidecar_host_ports"].push_back(relay.host_port);
  for (const auto& stated : policy.spec.setup) profile["setup"].push_back(stated.value);
  if (const auto& agent = policy.spec.agent)
    profile["agent"] = {{"name", agent->preset.name},
                        {"package", agent->preset.package},
                        {"version", agent->version.value},
                        {"auth", agent->auth.value == spec::Auth::kLogin ? "login" : "api_key"},
                        {"arguments", policy.agent.arguments}};
  for (const spec::Cache& cache : policy.spec.caches) profile["caches"][cache.name] = cache.path;
  if (const auto& workspace = policy.spec.workspace)
    profile["workspace"] = {{"path", workspace->path.string()},
                            {"include", workspace->include},
                            {"exclude", workspace->exclude},
                            {"git_credentials", workspace->git_credentials}};
  for (const policy::Folder& folder : policy.confinement.folders) {
    profile["folders"].push_back({{"path", folder.path},
                                  {"size_bytes", folder.size},
                                  {"inodes", folder.inodes()},
                                  {"writable", folder.writable},
                                  {"executable", folder.executable}});
    if (!folder.volume.empty()) profile["folders"].back()["volume"] = folder.volume;
  }
  return profile;
}

Json workload_context(const policy::Policy& policy) {
  return {{"working_directory", policy.working_directory},
          {"output_directory", layout::kOutput},
          {"operating_system", "Linux"}};
}

FileSet generated_files(const policy::Policy& policy) {
  FileSet files{{"sandbox-spec.json", policy.spec.json},
                {"resolved-profile.json", to_document(resolved_profile(policy))}};
  const auto add = [&](const std::string& prefix, const policy::Policy& sandbox) {
    files[prefix + "Dockerfile"] = workload_recipe(sandbox.spec).dockerfile();
    files[prefix + "seccomp-profile.json"] = to_document(seccomp_profile(sandbox.confinement));
    files[prefix + "landlock-policy.json"] = to_document({{"rules", sandbox.confinement.landlock_rules()}});
  };
  for (const policy::Policy& server : policy.servers)
    add(fmt::format("server-{}-", server.spec.name), server);
  if (!policy.has_workload) return files;
  add("", policy);
  files["config.json"] = to_document(workload_context(policy));
  return files;
}

}  // namespace mcpsidecar::generate
