#pragma once

#include "mcpsidecar/engine/engine.hpp"

namespace mcpsidecar::run {

// Builds the base of each of the policy's sandboxes whose spec names a Dockerfile, unless that file and its
// context are as they were at the last build. The context holds what a workspace would: nothing that Git
// ignores, no git folder, and none of the records under `base_directory`.
void build_dockerfiles(const policy::Policy& policy, engine::Engine& engine, const fs::path& base_directory);

}  // namespace mcpsidecar::run
