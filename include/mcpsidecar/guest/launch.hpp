#pragma once

#include <sys/types.h>

#include <array>
#include <variant>

#include "mcpsidecar/base/fd.hpp"
#include "mcpsidecar/link/frame.hpp"
#include "mcpsidecar/link/messages.hpp"

namespace mcpsidecar::guest {

struct Launched {
  pid_t pid = 0;
  // The supervisor's end of each stream, by link::Channel.
  std::array<Fd, link::kChannels> pipes;
};

// Starts a command inside every layer, or says why it didn't start.
std::variant<Launched, link::ExitReport> launch(const link::ExecRequest& request);

}  // namespace mcpsidecar::guest
