#include "mcpsidecar/explain/warnings.hpp"

#include <fmt/format.h>

#include "mcpsidecar/policy/agent.hpp"

namespace mcpsidecar::explain {
namespace {

// A forge's API is on its own host, or on one under it, such as api.github.com.
bool is_on_forge(const spec::Remote& remote, const spec::Api& git) {
  const std::string host = remote.parsed().host;
  const std::string forge = git.remote.parsed().host;
  return host == forge || host.ends_with("." + forge);
}

// What `api` allows that could change a ref. Empty if it allows only reads.
std::string writes_of(const spec::Api& api) {
  const std::string base = api.remote.parsed().target;
  for (const spec::Route& route : api.routes) {
    const bool reads = route.method == "GET" || route.method == "HEAD" || route.method == "OPTIONS";
    if (!reads || contains(base + route.path, "/graphql")) return route.method + " " + route.path;
  }
  return "";
}

}  // namespace

Strings warnings(const policy::Policy& policy) {
  Strings found;
  for (const spec::Api& git : policy.spec.git_remotes) {
    const auto warn = [&](int line, const std::string& grant) {
      found.push_back(
          fmt::format("line {}: {}, which could get round the push rules of {}", line, grant, git.name));
    };
    for (const spec::Api& api : policy.spec.credentials) {
      if (const std::string writes = writes_of(api);
          is_on_forge(api.remote, git) && api.gets_secret() && !writes.empty())
        warn(api.remote.line,
             fmt::format("the credentials {} allow {} on {}", api.name, writes, api.remote.parsed().host));
    }
  }
  if (const auto& agent = policy.spec.agent;
      agent && policy::offers_mcp(policy.spec) && !agent->preset.when.contains("mcp"))
    found.push_back(fmt::format("the preset of {} has no MCP settings, so it won't use the spec's servers",
                                agent->preset.name));
  return found;
}

}  // namespace mcpsidecar::explain
