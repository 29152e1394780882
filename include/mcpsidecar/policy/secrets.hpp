#pragma once

#include "mcpsidecar/base/environment.hpp"
#include "mcpsidecar/policy/policy.hpp"

namespace mcpsidecar::policy {

// Fills in the values of the host variables that a policy names. The functions that return those values throw
// if a required variable is unset.

// The prefix of the placeholder that the workload gets in place of an API key.
inline constexpr std::string_view kPlaceholder = "sk-mcpsidecar-placeholder-";

// The upstream services that the sidecar connects to.
std::vector<const spec::Remote*> remotes_of(const Policy& policy);

// A sandbox's variables, which override those of its image. Each call makes a new random placeholder key,
// except for an [agent].
Environment sandbox_environment(const Policy& policy, const Environment& host);

// The values that the sidecar adds to requests, by the name of their variable.
Environment sidecar_secrets(const Policy& policy, const Environment& host);

// The names of the host's secrets that a sandbox of the policy is given.
Strings secret_variables(const Policy& policy);

// `host`, with a made-up value for each key and header that the policy would send anywhere. For runs against
// mock upstreams.
Environment with_made_up_secrets(const Policy& policy, Environment host);

}  // namespace mcpsidecar::policy
