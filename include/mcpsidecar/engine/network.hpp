#pragma once

#include <optional>
#include <string>
#include <vector>

#include "mcpsidecar/base/cidr.hpp"
#include "mcpsidecar/base/process.hpp"
#include "mcpsidecar/engine/container.hpp"
#include "mcpsidecar/engine/scope.hpp"

namespace mcpsidecar::engine {

struct Network {
  std::string name;
  Cidr subnet;
  CommandResult creation;
};

// Only the canaries' network gives the host an address, so that a listener there can be reached from
// somewhere.
enum class HostAddress : std::uint8_t { kAbsent, kPresent };

// A small network with no way out, in `range` or one of the default ranges.
Network create_internal_network(Scope& scope, std::string_view role, const std::optional<Cidr>& range,
                                HostAddress host = HostAddress::kAbsent);

// Puts a container on such a network, at `address`, with Squid for its proxy.
void join(const Network& network, const std::string& address, ContainerSpec& spec);

// Whether this machine has a route to exactly `subnet`, as it does once a bridge of its own has an address
// there.
bool host_is_on(const Cidr& subnet);

// Throws if there is no such network, or if Squid couldn't join it.
std::vector<Cidr> subnets_of(const std::string& network);

// The /28s of the first of `ranges` that has any clear of `taken`.
std::vector<Cidr> free_subnets(const std::vector<Cidr>& ranges, const std::vector<Cidr>& taken);

}  // namespace mcpsidecar::engine
