#pragma once

#include <optional>

#include "mcpsidecar/base/environment.hpp"
#include "mcpsidecar/policy/confinement.hpp"
#include "mcpsidecar/policy/egress.hpp"
#include "mcpsidecar/policy/variables.hpp"
#include "mcpsidecar/spec/broker_config.hpp"
#include "mcpsidecar/spec/catalogue.hpp"
#include "mcpsidecar/spec/spec.hpp"

namespace mcpsidecar::policy {

// A spec, resolved for one Purpose. Immutable.
struct Policy {
  const spec::Spec spec;

  // Empty where the spec has no command and can't run the bundled agent.
  const Strings command;
  const bool bundled_agent = false;
  // Empty unless the spec has an [agent].
  const spec::AgentSettings agent;
  const std::string working_directory;
  const Environment environment;
  const Grants<HostVariable> host_variables;

  const Confinement confinement;

  // Squid's rules. Absent if no container has outbound network access.
  const std::optional<Egress> egress;
  // Present with `mcp_client` or an [mcp] table.
  const std::optional<spec::Catalogue> catalogue;
  const spec::BrokerConfig broker;
  // The sidecar's relays, for upstream URLs on the host's loopback.
  const std::vector<spec::Relay> sidecar_relays;
  // The sandbox of each stdio MCP server.
  const std::vector<Policy> servers;

  // Whether the workload may start code sessions.
  const bool has_sessions = false;

  // Which containers the run has, besides those of Squid and the stdio servers.
  const bool has_workload = true;
  const bool has_sidecar = false;
  const bool replays = false;

  // Whether the workload's home folder is stored after the run, for --continue.
  [[nodiscard]] bool keeps_home() const { return spec.workspace || spec.is_development(); }
  // Whether the workload, the sidecar and Squid share an internal network. Otherwise the links join them.
  [[nodiscard]] bool has_internal_network() const {
    return egress && has_workload && !confinement.loopback_only;
  }
  [[nodiscard]] bool python_guard() const { return spec.profile.value == spec::Profile::kLocked; }
};

// What a command does with a spec, which decides the parts of it that the policy has.
enum class Purpose : std::uint8_t {
  kRun,
  // Mock servers replace the upstreams, so the sidecar gets no relay to the host.
  kDemo,
  // Responses come from a recording. No server is started, Squid allows nothing, and there are no relays.
  kReplay,
  // The probes test the workload's sandbox. The spec's own MCP servers are neither started nor contacted.
  kSelfTest,
  // Only the MCP servers, with no workload and no broker. The gateway runs in this process, or in the
  // sidecar.
  kServersOnHost,
  kServersBehindSidecar,
};

// A pure function: it reads no file, and only the variables in `host`. `command`, if it isn't empty, replaces
// the spec's.
Policy resolve(spec::Spec spec, const Environment& host, Purpose purpose = Purpose::kRun,
               const Strings& command = {});

}  // namespace mcpsidecar::policy
