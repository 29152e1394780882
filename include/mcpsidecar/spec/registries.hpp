#pragma once

#include "mcpsidecar/base/environment.hpp"
#include "mcpsidecar/base/text.hpp"

namespace mcpsidecar::spec {

// A public package registry that `registries` can name.
struct Registry {
  std::string name;
  // The host variables with the URL of a mirror, and with the Authorization header for it.
  std::string mirror_variable;
  std::string authorization_variable;
  // The URLs of the index, which a mirror replaces.
  Strings indexes;
  // Whether a mirror's files lie beside its index, under the parent of its URL.
  bool files_beside_index = false;
  // Patterns for what else clients fetch there.
  Strings metadata_paths;
  // Its other hosts. One that only takes uploads is here so that no other grant opens it.
  Strings others;
  // The paths that take a POST which only asks something.
  Strings queries;
  // How the paths of package files end.
  Strings package_suffixes;
  // The sandbox's variables for it, and those that get a placeholder if its mirror has credentials.
  Environment environment;
  Strings placeholder_variables;
};

const std::vector<Registry>& all_registries();

}  // namespace mcpsidecar::spec
