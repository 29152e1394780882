#pragma once

#include "mcpsidecar/base/files.hpp"

namespace mcpsidecar::guest {

// Implements link::files::kWatch, with inotify.
void watch_folder(const fs::path& folder, bool recursive, bool with_entries);

}  // namespace mcpsidecar::guest
