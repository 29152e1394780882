#pragma once

#include "mcpsidecar/workspace/changes.hpp"

namespace mcpsidecar::workspace {

// The workspace of a run that is being continued, as it lies over the host's folder today.
struct Earlier {
  Earlier(const fs::path& run_directory, const Listing& listing);

  Changes changes;
  Archive before;
  Archive after;
  // All that it changed, less what the host has taken since.
  std::vector<Stored> overlay;
  std::set<std::string> overlaid;
};

}  // namespace mcpsidecar::workspace
