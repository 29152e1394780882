#pragma once

#include <optional>
#include <string>

#include "mcpsidecar/base/environment.hpp"
#include "mcpsidecar/base/text.hpp"
#include "mcpsidecar/engine/build.hpp"
#include "mcpsidecar/policy/image.hpp"

namespace mcpsidecar::engine {

// On the volume that carries the binary: "filled", or "empty".
inline constexpr const char* kBinaryLabel = "mcpsidecar.binary";

struct Image {
  std::string name;
  std::string id;
  Environment environment;
  Strings volumes;
};

struct Images {
  Image workload;
  // Empty unless asked for.
  Image squid;
  Image sidecar;
  // Holds this executable, for every container to mount.
  std::string binary_volume;
};

// Pulls, builds and fills whatever is missing. With nothing missing it makes two Docker calls.
Images prepare_images(const policy::ImageRecipe& workload, bool with_squid, const BuildOptions& options);

// Pulls the default base if the engine lacks it.
void ensure_default_base();

// Removes the images and volumes that mcpsidecar made, but not the base, nor any that a container uses.
size_t remove_built_images();

}  // namespace mcpsidecar::engine
