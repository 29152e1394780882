#include "mcpsidecar/policy/egress.hpp"

#include <algorithm>

namespace mcpsidecar::policy {
namespace {

template <typename T>
Grants<T> granted_by(const StatedList<T>& list, const std::string& key) {
  Grants<T> grants;
  for (const auto& [value, line] : list) grants.push_back({value, line, key});
  return grants;
}

// The sidecar gets the upstream, and the workload loses it unless the spec names that very host. Otherwise a
// wildcard would let the workload call the upstream's tools with no audit.
void add_upstream(const Catalogue::Upstream& upstream, const Spec& spec, ClientEgress& sidecar,
                  ClientEgress& workload) {
  const Url url = Url::parse(upstream.url).value_or(Url{});
  const bool overridden = !upstream.overridden_by.empty();
  const int line = spec.grants("mcp_client").value_or(0);
  const std::string reason = overridden ? "mcp_client, with " + upstream.overridden_by : "mcp_client";

  if (const auto address = Cidr::parse(url.host)) {
    sidecar.addresses.push_back({{*address, url.port}, line, reason});
    const auto exact = [&](const auto& listed) { return listed.value.range == *address; };
    if (std::ranges::none_of(spec.allowed_ip_addresses, exact))
      workload.closed_addresses.push_back({{*address}, line, reason});
    return;
  }
  const HostRule host = HostRule::parse(Authority{url.host, url.port}.text());
  (overridden ? sidecar.trusted_hosts : sidecar.hosts).push_back({host, line, reason});
  const auto exact = [&](const auto& listed) {
    const HostRule& rule = listed.value;
    return !rule.subdomains && rule.name == host.name &&
           (rule.port ? rule.port == url.port : url.port == 80 || url.port == 443);
  };
  if (std::ranges::none_of(spec.allowed_domains, exact))
    workload.closed_hosts.push_back({{host.name}, line, reason});
}

}  // namespace

Egress resolve_egress(const Spec& spec, const Catalogue* catalogue) {
  Egress egress{.denied = granted_by(spec.denied_domains, "denied_domains")};
  egress.workload.hosts = granted_by(spec.allowed_domains, "allowed_domains");
  egress.workload.addresses = granted_by(spec.allowed_ip_addresses, "allowed_ip_addresses");
  for (const auto& [capability, line] : spec.capabilities) {
    if (capability->provider)
      egress.workload.hosts.push_back(
          {HostRule::parse(capability->provider->domain), line, capability->name});
  }
  if (catalogue != nullptr) {
    ClientEgress& sidecar = egress.sidecar.emplace(ClientEgress{"sidecar"});
    for (const auto& upstream : catalogue->upstreams) add_upstream(upstream, spec, sidecar, egress.workload);
  }
  return egress;
}

bool is_denied(const Egress& egress, std::string_view host) {
  return std::ranges::any_of(egress.denied, [&](const auto& denial) { return denial.value.matches(host); });
}

bool may_tunnel(const Egress& egress, const Authority& target, const std::optional<Cidr>& private_address) {
  const ClientEgress& workload = egress.workload;
  const auto names_it = [&](const auto& grant) { return grant.value.matches(target.host); };
  const auto opens_port = [&](const auto& grant) { return grant.value.port.value_or(443) == target.port; };
  if (const auto literal = Cidr::parse(target.host)) {
    return std::ranges::any_of(workload.addresses, [&](const auto& grant) {
      return grant.value.range.contains(*literal) && opens_port(grant);
    });
  }
  const auto grants_address = [&](const auto& grant) {
    return grant.value.range.contains(*private_address) && (!grant.value.port || opens_port(grant));
  };
  return !is_denied(egress, target.host) && std::ranges::none_of(workload.closed_hosts, names_it) &&
         std::ranges::any_of(workload.hosts,
                             [&](const auto& grant) { return names_it(grant) && opens_port(grant); }) &&
         (!private_address || std::ranges::any_of(workload.addresses, grants_address));
}

}  // namespace mcpsidecar::policy
