#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "mcpsidecar/base/files.hpp"
#include "mcpsidecar/policy/capabilities.hpp"
#include "mcpsidecar/policy/destination.hpp"
#include "mcpsidecar/policy/document.hpp"
#include "mcpsidecar/policy/layers.hpp"
#include "mcpsidecar/policy/limits.hpp"

namespace mcpsidecar::policy {

// A value, and the line of the spec that gave it: 0 for a default.
template <typename T>
struct Stated {
  T value{};
  int line = 0;
};

template <typename T>
using StatedList = std::vector<Stated<T>>;

enum class Profile { kLocked, kDevelopment };
std::string_view name_of(Profile profile);

struct SpecVariable {
  std::string name;
  // nullopt takes the host's value.
  std::optional<std::string> value;
};

struct ImageSpec {
  // Empty for the default base.
  Stated<std::string> base;
  StatedList<std::string> apt;
  StatedList<std::string> pip;
  StatedList<std::string> npm;
  // The text of the requirements file.
  Stated<std::string> requirements;
  StatedList<std::string> paths;
  std::optional<bool> remove_tools;
};

// A spec file, read and checked.
struct Spec {
  std::string file;
  Node document;

  StatedList<const Capability*> capabilities;
  StatedList<HostRule> allowed_domains;
  StatedList<HostRule> denied_domains;
  StatedList<AddressRule> allowed_ip_addresses;
  StatedList<SpecVariable> variables;
  Stated<Profile> profile;
  StatedList<Layer> waived_layers;

  Stated<Strings> command;
  // Both are empty unless the spec names a folder.
  Stated<fs::path> source;
  Stated<fs::path> sidecar_resources;

  ImageSpec image;
  Limits limits;

  // The line that grants a capability.
  [[nodiscard]] std::optional<int> grants(std::string_view capability) const;
};

// Paths in the spec are relative to `file`, which also names it in errors.
Spec parse_spec(std::string_view text, const fs::path& file);
Spec load_spec(const fs::path& file);

}  // namespace mcpsidecar::policy
