#pragma once

#include "mcpsidecar/serve/config.hpp"

namespace mcpsidecar::serve {

// Each serves until a signal arrives, or over stdio until the input ends, and leaves no sandbox behind.
// `host.record` is set here. Threads may outlive them.
void serve_http(const Config& config, session::Host host);
void serve_stdio(const Config& config, session::Host host);

}  // namespace mcpsidecar::serve
