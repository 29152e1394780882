#pragma once

#include "mcpsidecar/workspace/earlier.hpp"

namespace mcpsidecar::workspace {

// Sorts the entries of after.tar in `folder` into changes and the rest, and keeps the host's side of each
// change in before.tar. `manifest` is what was copied in. `earlier` may be null.
Changes take_in(const fs::path& folder, const Listing& listing, const Manifest& manifest,
                const Earlier* earlier);

// Whether the sandbox's HEAD or a branch may have moved.
bool touches_refs(const fs::path& folder);

}  // namespace mcpsidecar::workspace
