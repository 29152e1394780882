#pragma once

#include "mcpsidecar/base/files.hpp"

namespace mcpsidecar::guest {

// Performs link::kHomeCommand.
int write_home_files(const fs::path& home);

}  // namespace mcpsidecar::guest
