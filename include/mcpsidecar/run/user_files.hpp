#pragma once

#include "mcpsidecar/spec/spec.hpp"

namespace mcpsidecar::run {

// Reads the user's own files that `bring` under [agent] names. Settings lose the preset's `dropped_keys`.
// Throws if a file is missing, is a login, or seems to hold a credential.
std::vector<spec::HomeFile> read_user_files(const spec::AgentSpec& agent, const Environment& host);

}  // namespace mcpsidecar::run
