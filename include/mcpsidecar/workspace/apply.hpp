#pragma once

#include "mcpsidecar/workspace/changes.hpp"

namespace mcpsidecar::workspace {

enum class Flagged : std::uint8_t { kLeave, kApply };

struct Applied {
  std::vector<const Change*> written;
  // The host had these already.
  std::vector<const Change*> present;
  // Flagged, and so left.
  std::vector<const Change*> held;
};

// Makes the chosen changes in the host's folder: all of them, or none. Throws if the host's side of any has
// changed. It follows no link.
Applied apply(const Changes& changes, const std::vector<const Change*>& chosen, Flagged flagged);

// Makes a branch of the sandbox's commits in the host's repository. The checkout stays as it is.
void apply_as_branch(const Changes& changes, const std::string& branch, Flagged flagged);

}  // namespace mcpsidecar::workspace
