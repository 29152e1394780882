#pragma once

#include "mcpsidecar/base/text.hpp"

namespace mcpsidecar::workspace {

// The half that runs in the sandbox, as a command under the workload's own layers.
//
//   internal-workspace unpack FOLDER
//     Lays the tar on stdin over the folder.
//   internal-workspace changes FOLDER BYTES [SKIPPED...]
//     Reads a manifest from stdin, and writes a tar of what differs from it: removals first, and at most
//     BYTES of content. stderr gets a path and a reason, each ended by a NUL, for what it had to leave.
inline constexpr const char* kInsideCommand = "internal-workspace";

int work_inside(const Strings& arguments);

}  // namespace mcpsidecar::workspace
