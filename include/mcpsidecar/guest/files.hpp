#pragma once

#include "mcpsidecar/base/text.hpp"

namespace mcpsidecar::guest {

// The command that link/files.hpp describes.
int move_files(const Strings& arguments);

}  // namespace mcpsidecar::guest
