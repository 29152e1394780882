#pragma once

#include <map>
#include <string>
#include <vector>

#include "mcpsidecar/base/cidr.hpp"
#include "mcpsidecar/policy/egress.hpp"

namespace mcpsidecar::policy {

// The fixed addresses on a run's internal network. Docker keeps the first for a gateway that isn't there.
struct Addresses {
  Cidr subnet;

  [[nodiscard]] std::string gateway() const { return nth(1); }
  [[nodiscard]] std::string squid() const { return nth(2); }
  [[nodiscard]] std::string sidecar() const { return nth(3); }
  [[nodiscard]] std::string workload() const { return nth(4); }
  [[nodiscard]] std::string nth(unsigned n) const { return Cidr::ipv4(subnet.first_ipv4() + n).address(); }
};

Strings squid_command();

// `outer_subnets` are those of --egress-network: listed names may resolve into them. Each stdio server that
// has an allow-list is alone with Squid on a network of its own, at the address that a workload would have.
std::string squid_conf(const Egress& egress, const Addresses& addresses,
                       const std::vector<Cidr>& outer_subnets,
                       const std::map<std::string, Addresses>& server_networks = {});

}  // namespace mcpsidecar::policy
