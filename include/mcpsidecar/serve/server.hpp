#pragma once

#include "mcpsidecar/serve/reload.hpp"
#include "mcpsidecar/session/host.hpp"

namespace mcpsidecar::serve {

// Both functions serve until a signal arrives or, for stdio, the input ends, and then remove every sandbox.
// They set `host.record` themselves. Threads that they start may still run after they return.
void serve_http(const Config& config, const ConfigSource& source, session::Host host);
void serve_stdio(const Config& config, session::Host host);

}  // namespace mcpsidecar::serve
