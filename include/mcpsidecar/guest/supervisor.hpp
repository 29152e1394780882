#pragma once
#include <string_view>

namespace mcpsidecar::guest {

// PID 1 of every sandbox. It serves the link on stdin and stdout, and returns when that closes, which ends
// the container and all in it.
int supervise(std::string_view greeting = "");

}  // namespace mcpsidecar::guest
