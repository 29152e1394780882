#pragma once

#include "mcpsidecar/archive/tar_stream.hpp"
#include "mcpsidecar/spec/spec.hpp"
#include "mcpsidecar/workspace/archive.hpp"
#include "mcpsidecar/workspace/ignore_rules.hpp"
#include "mcpsidecar/workspace/repository.hpp"
#include "mcpsidecar/workspace/risky_paths.hpp"

namespace mcpsidecar::workspace {

// The list of files and repositories to copy from a workspace into the sandbox.
struct Listing : IgnoreRules {
  struct Item {
    TarEntry entry;
    // The file's path on the host, if that isn't `entry.path` under the root.
    std::string source;
  };

  // Whether git folders are listed.
  enum class History : std::uint8_t { kIncluded, kLeftOut };
  // `own_folders` are never copied.
  Listing(const spec::Spec& spec, const std::vector<fs::path>& own_folders,
          History history = History::kIncluded);
  // An empty one, to be filled from what a named sandbox has stored.
  explicit Listing(IgnoreRules rules) : IgnoreRules(std::move(rules)) {}

  // The folder of the innermost repository that contains `path`. Empty for the top one, or if there is none.
  [[nodiscard]] std::string repository_of(std::string_view path) const;
  // For a path in a git folder that is copied, the part after ".git/". Otherwise nullopt.
  [[nodiscard]] std::optional<std::string> in_git_folder(const std::string& path) const;

  fs::path root;
  std::vector<Item> items;
  // Files that are generated for the sandbox, such as a git config without credentials.
  FileSet made;
  Footprint footprint;

  RiskyPaths watched;
  // The repositories whose git folder is copied, by their folder, which is empty or ends in a slash.
  std::map<std::string, Repository> repositories;
  // The tracked files of all those repositories, and of one that contains the root.
  GitEntries tracked;
  Settings identity;
};

// mcpsidecar's record and state folders, for a listing of `root`.
std::vector<fs::path> own_folders(const fs::path& root, const fs::path& base_directory);

}  // namespace mcpsidecar::workspace
