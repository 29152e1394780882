#include "mcpsidecar/policy/describe.hpp"

#include <fmt/format.h>

#include <nlohmann/json.hpp>

#include "mcpsidecar/policy/layout.hpp"

namespace mcpsidecar::policy {
namespace {

template <typename Rule>
Json texts_of(const Grants<Rule>& grants, Json list = Json::array()) {
  for (const auto& grant : grants) list.push_back(grant.value.text());
  return list;
}

Json describe(const ClientEgress& client) {
  return {{"allowed_domains", texts_of(client.trusted_hosts, texts_of(client.hosts))},
          {"allowed_ip_addresses", texts_of(client.addresses)},
          {"closed", texts_of(client.closed_addresses, texts_of(client.closed_hosts))}};
}

Json describe(const Egress& egress) {
  Json servers = Json::object();
  for (const auto& [name, client] : egress.servers) servers[name] = describe(client);
  return {{"denied_domains", texts_of(egress.denied)},
          {"servers", servers},
          {"workload", describe(egress.workload)},
          {"sidecar", egress.sidecar ? describe(*egress.sidecar) : Json()}};
}

Json or_null(std::uint64_t limit) { return limit == kUnlimited ? Json() : Json(limit); }

Json variables_of(const Remote& remote) {
  Json names = Json::object();
  for (const Header& header : remote.headers) {
    if (!header.variable.empty()) names[header.name] = header.variable;
  }
  return names;
}

Json describe(const Catalogue::Server& server) {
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
Json describe(const Catalogue& catalogue, const std::vector<Policy>& sandboxes) {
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
  for (const Policy& each : sandboxes) {
    Json& sandbox = result["servers"][each.spec.name]["sandbox"] = resolved_profile(each);
    for (const char* key : {"egress", "sidecar", "broker"}) sandbox.erase(key);
  }
  return result;
}

Json describe(const Brokerage& broker) {
  const ModelRules& rules = broker.model;
  Json result{{"models", Json::object()},
              {"credentials", Json::object()},
              {"max_total_tokens", or_null(rules.max_total_tokens)},
              {"max_requests", or_null(rules.max_requests)},
              {"allowed_models", rules.allowed_models},
              {"provider_tools", rules.provider_tools},
              {"url_inputs", rules.url_inputs}};
  for (const Api& api : broker.apis) {
    Json entry{{"origin", api.remote.parsed().origin()},
               {"routes", Json::array()},
               {"headers_from_host", variables_of(api.remote)},
               {"idle_timeout_ms", api.idle_timeout.count()}};
    for (const Route& route : api.routes) entry["routes"].push_back(route.method + " " + route.path);
    if (!api.key_variable.empty()) entry["key_from_host"] = api.key_variable;
    if (api.dialect == Dialect::kNone) entry["max_requests"] = or_null(api.max_requests);
    result[api.dialect == Dialect::kNone ? "credentials" : "models"][api.name] = std::move(entry);
  }
  return result;
}

Json describe_limits(const Confinement& confinement) {
  const Limits& limits = confinement.limits;
  return {{"memory_bytes", limits.memory},
          {"hard_memory_bytes", confinement.hard_memory()},
          {"cpus", limits.cpus},
          {"pids", limits.pids},
          {"open_files", limits.open_files},
          {"file_size_bytes", confinement.file_size()},
          {"timeout_ms", limits.timeout == kNoTimeout ? Json() : Json(limits.timeout.count())},
          {"logs_bytes", limits.logs}};
}

}  // namespace

Strings waived_names(const Policy& policy) {
  Strings names;
  for (const auto& stated : policy.spec.waived_layers) names.emplace_back(info_of(stated.value).name);
  return names;
}

Json resolved_profile(const Policy& policy) {
  const Packages packages = packages_of(policy.spec);
  Json profile{
      {"profile_name", name_of(policy.spec.profile.value)},
      {"capabilities", Json::array()},
      {"command", policy.command},
      {"source", policy.spec.source.value.empty() ? Json() : Json(policy.spec.source.value.string())},
      {"working_directory", policy.working_directory},
      {"user", layout::kUser},
      {"environment", policy.environment},
      {"environment_from_host", Json::array()},
      {"image",
       {{"base", policy.image.base}, {"apt", packages.apt}, {"pip", packages.pip}, {"npm", packages.npm}}},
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
  for (const Mount& mount : policy.spec.mounts)
    profile["mounts"].push_back(
        {{"source", mount.source.string()}, {"target", mount.target}, {"read_only", mount.read_only}});
  for (const auto& [relay, name, line] : policy.spec.host_services)
    profile["host_services"].push_back(
        {{"port", relay.host_port}, {"sandbox_port", relay.sandbox_port}, {"name", name}});
  for (const Relay& relay : policy.sidecar_relays) profile["sidecar_host_ports"].push_back(relay.host_port);
  for (const Cache& cache : policy.spec.caches) profile["caches"][cache.name] = cache.path;
  if (const auto& workspace = policy.spec.workspace)
    profile["workspace"] = {{"path", workspace->path.string()},
                            {"include", workspace->include},
                            {"exclude", workspace->exclude},
                            {"git_credentials", workspace->git_credentials}};
  for (const Folder& folder : policy.confinement.folders) {
    profile["folders"].push_back({{"path", folder.path},
                                  {"size_bytes", folder.size},
                                  {"inodes", folder.inodes()},
                                  {"writable", folder.writable},
                                  {"executable", folder.executable}});
  }
  return profile;
}

Json workload_context(const Policy& policy) {
  return {{"working_directory", policy.working_directory},
          {"output_directory", layout::kOutput},
          {"operating_system", "Linux"}};
}

Json statements_of(const Policy& policy) {
  Json list = Json::array();
  if (policy.replays)
    list.push_back({{"topic", "Replay"},
                    {"text", "a recording answers for every API and MCP server, and nothing is let out"},
                    {"line", nullptr},
                    {"reason", "--replay"}});
  for (const auto& [topic, text, line, reason] : explain(policy))
    list.push_back(
        {{"topic", topic}, {"text", text}, {"line", line == 0 ? Json() : Json(line)}, {"reason", reason}});
  return list;
}

FileSet generated_files(const Policy& policy) {
  FileSet files{{"sandbox-spec.json", to_document(policy.spec.document.to_json())},
                {"resolved-profile.json", to_document(resolved_profile(policy))}};
  const auto add = [&](const std::string& prefix, const Policy& sandbox) {
    files[prefix + "Dockerfile"] = sandbox.image.dockerfile();
    files[prefix + "seccomp-profile.json"] = to_document(sandbox.confinement.seccomp_profile());
    files[prefix + "landlock-policy.json"] = to_document({{"rules", sandbox.confinement.landlock_rules()}});
  };
  for (const Policy& server : policy.servers) add(fmt::format("server-{}-", server.spec.name), server);
  if (!policy.has_workload) return files;
  add("", policy);
  files["config.json"] = to_document(workload_context(policy));
  return files;
}

}  // namespace mcpsidecar::policy
