#pragma once

#include "mcpsidecar/base/files.hpp"
#include "mcpsidecar/base/json.hpp"

namespace mcpsidecar::guest {

// Describes a file without following a link, or gives null if it has gone. `shown` becomes the entry's
// `path`. A `detailed` entry also has the mode, the owner, a link's target and the extended attributes.
Json describe_file(const fs::path& path, const std::string& shown, bool detailed);

// The `entries` of a folder, down to `depth` levels, and whether they are `truncated`.
Json list_folder(const fs::path& folder, std::uint64_t depth, bool detailed);

}  // namespace mcpsidecar::guest
