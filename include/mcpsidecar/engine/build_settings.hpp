#pragma once

#include <string>

#include "mcpsidecar/base/environment.hpp"
#include "mcpsidecar/base/text.hpp"

namespace mcpsidecar::engine {

// How the host reaches package indexes, for an image build to do the same.
struct BuildSettings {
  // Build arguments. Docker reads them from its environment, so no value is in an argv.
  Environment arguments;
  // The same index settings by name, as install.sh reads them.
  Environment indexes;
  // Whether a proxy or an index is on the host's loopback, which only the host's network reaches.
  bool needs_host_network = false;
};

BuildSettings host_build_settings();

// The settings of a pip.conf that say where packages come from, as PIP_ variables.
Environment pip_index_settings(std::string_view config);

}  // namespace mcpsidecar::engine
