#pragma once

#include <string>

#include "mcpsidecar/base/json.hpp"
#include "mcpsidecar/policy/catalogue.hpp"

// The sidecar's control channel to the host, one JSON object a line. The host sends the configuration. The
// sidecar sends journal events, and the host answers each, in order, with {"stored": true} or {"stored":
// false}.
namespace mcpsidecar::gateway {

inline constexpr size_t kMaxControlLine = size_t{64} << 20;

std::string configuration_line(const policy::Catalogue& catalogue, const std::string& ca_bundle_pem);

// The sidecar of a run: serves HTTP until the host closes the channel.
int serve_in_sandbox();

}  // namespace mcpsidecar::gateway
