#pragma once

#include "mcpsidecar/spec/spec.hpp"

namespace mcpsidecar::policy {

// The API that the spec's agent calls with a key. kNone without an agent, or with a login.
spec::Dialect agent_dialect(const spec::Spec& spec, const Environment& host);

// Whether the workload is given the sidecar's MCP server.
bool offers_mcp(const spec::Spec& spec);

// The settings of the agent's preset whose conditions hold, with their variables filled in. Empty without an
// agent. `models` are the spec's model APIs.
spec::AgentSettings agent_settings(const spec::Spec& spec, const Environment& host,
                                   const std::vector<spec::Api>& models);

// The content of layout::kAgentLauncher.
std::string agent_launcher(const spec::AgentPreset& preset, const spec::AgentSettings& settings);

}  // namespace mcpsidecar::policy
