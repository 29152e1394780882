#pragma once

#include "mcpsidecar/base/text.hpp"

namespace mcpsidecar::guest {

// Plays the role of link/pod.hpp that `words` start with.
int play_in_pod(const Strings& words);

}  // namespace mcpsidecar::guest
