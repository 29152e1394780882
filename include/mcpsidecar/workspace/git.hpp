#pragma once

#include <optional>
#include <set>

#include "mcpsidecar/base/files.hpp"
#include "mcpsidecar/base/process.hpp"

namespace mcpsidecar::workspace {

// The host's git. It runs only in the user's own repository, and never starts a hook or a file monitor.

// Throws with git's words, as "cannot OPERATION".
std::string git(const fs::path& folder, const Strings& arguments, std::string_view operation,
                const fs::path& input = "/dev/null");

struct Setting {
  std::string key;
  std::string value;

  bool operator==(const Setting&) const = default;
};
using Settings = std::vector<Setting>;

// The settings of one file. Its includes are not followed.
Settings read_settings(const fs::path& file);
std::string settings_text(const Settings& settings);

// What git knows of a folder, which may be in no repository.
struct Repository {
  // All three are empty without one.
  fs::path top;
  fs::path git_folder;
  fs::path common_folder;
  // Empty before the first commit.
  std::string head;
  // Relative to the folder.
  Strings tracked;
  // The user's name and email.
  Settings identity;
  // The repository's own, as far as they mean something in a sandbox and hold no credential.
  Settings settings;
  // The user's and the repository's own lists of what to ignore.
  std::string excludes;
  // Hooks, and configuration that is included, wherever they are.
  std::vector<fs::path> executed;

  static Repository at(const fs::path& folder, bool with_credentials);
};

}  // namespace mcpsidecar::workspace
