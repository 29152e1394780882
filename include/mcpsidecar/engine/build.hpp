#pragma once

#include <string>

#include "mcpsidecar/base/files.hpp"
#include "mcpsidecar/generate/image.hpp"

namespace mcpsidecar::engine {

struct BuildOptions {
  std::string ca_bundle_pem;
  // Docker's --network for build steps. If empty, the network is chosen automatically.
  std::string network;
};

// Shows progress on stderr. Throws with the end of the build's output.
void build_image(const generate::ImageRecipe& recipe, const std::string& tag, const BuildOptions& options);

// A Dockerfile that the user wrote.
struct UserBuild {
  std::string tag;
  fs::path dockerfile;
  // Changes whenever that file or its context does.
  std::string fingerprint;
  // Copies the context into an empty folder.
  std::function<void(const fs::path&)> fill_context;
};
// Does nothing if the engine has the image that was last built for this fingerprint.
void build_user_image(const UserBuild& build, const BuildOptions& options);

void pull_image(const std::string& name);

// Builds a context that installs nothing, with no progress shown.
void build_offline(const fs::path& context, const std::string& tag);

// Both add the image `release.base()` to the engine: one pulls it, and the other builds it with mmdebstrap.
void pull_debian(const spec::DebianRelease& release);
void bootstrap_debian(const spec::DebianRelease& release, const BuildOptions& options);

// A file lock that keeps this user's other runs from building `subject` at the same time.
class BuildLock {
 public:
  explicit BuildLock(const std::string& subject);

 private:
  Fd file_;
};

}  // namespace mcpsidecar::engine
