#pragma once

#include "mcpsidecar/base/json.hpp"

namespace mcpsidecar::replay {

// How a replay strayed from its recording.
struct Difference {
  std::string what;
  // Of a unified diff, from the recording to this run.
  std::string hunks;
};

// Such as "openai POST /responses" or "learn tools/call search".
std::string subject_of(const Json& request);

// Either may be null. A value has a line of its own, and so has each line of a text.
std::string compare(const Json& recorded, const Json& made);

}  // namespace mcpsidecar::replay
