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
  return {{"denied_domains", texts_of(egress.denied)},
          {"workload", describe(egress.workload)},
          {"sidecar", egress.sidecar ? describe(*egress.sidecar) : Json()}};
}

Json describe(const Catalogue& catalogue) {
  Json result{{"tools", Json::array()}, {"resources", Json::array()}, {"upstreams", Json::object()}};
  for (const auto& tool : catalogue.tools) result["tools"].push_back(tool.name);
  for (const auto& [path, content] : catalogue.resources) result["resources"].push_back(resource_uri(path));
  // Only the origin, since a path or a query can hold a token.
  for (const auto& each : catalogue.upstreams)
    result["upstreams"][each.name] = Url::parse(each.url).value_or(Url{}).origin();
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
          {"timeout_ms", limits.timeout.count()},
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
      {"sidecar", policy.catalogue ? describe(*policy.catalogue) : Json()},
  };
  for (const auto& stated : policy.spec.capabilities) profile["capabilities"].push_back(stated.value->name);
  for (const auto& grant : policy.host_variables)
    profile["environment_from_host"].push_back(grant.value.name);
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

FileSet generated_files(const Policy& policy) {
  return {{"Dockerfile", policy.image.dockerfile()},
          {"seccomp-profile.json", to_document(seccomp_profile(policy.confinement.syscalls))},
          {"landlock-policy.json", to_document({{"rules", policy.confinement.landlock_rules()}})},
          {"sandbox-spec.json", to_document(policy.spec.document.to_json())},
          {"resolved-profile.json", to_document(resolved_profile(policy))},
          {"config.json", to_document(workload_context(policy))}};
}

}  // namespace mcpsidecar::policy
