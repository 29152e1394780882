#pragma once

#include "mcpsidecar/base/environment.hpp"
#include "mcpsidecar/base/files.hpp"
#include "mcpsidecar/base/text.hpp"

namespace mcpsidecar::spec {

// A name that a spec can list in `toolchains` under [image].
struct Toolchain {
  std::string name;
  // Patterns for the names of the files that show a project to need it.
  Strings markers;
  Strings apt;
  Strings pip;
  Environment environment;
  // The name of the registry that its packages come from, if any.
  std::string registry;
};

const std::vector<Toolchain>& all_toolchains();

struct DetectedToolchain {
  const Toolchain* toolchain;
  // The first file that matched, relative to the project.
  std::string marker;
};

// Looks at the names of the files in `project` and in the folders just below it. The project is untrusted, so
// no file is opened and no link is followed: its files only choose among the rows of all_toolchains().
std::vector<DetectedToolchain> detect_toolchains(const fs::path& project);

}  // namespace mcpsidecar::spec
