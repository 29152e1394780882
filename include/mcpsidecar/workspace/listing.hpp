#pragma once

#include "mcpsidecar/base/tar_stream.hpp"
#include "mcpsidecar/policy/spec.hpp"
#include "mcpsidecar/workspace/flags.hpp"
#include "mcpsidecar/workspace/git.hpp"
#include "mcpsidecar/workspace/patterns.hpp"

namespace mcpsidecar::workspace {

// The room that files take on a tmpfs.
struct Footprint {
  Bytes bytes = 0;
  std::uint64_t files = 0;

  void add(const TarEntry& entry);
  // The size of a folder that holds both.
  [[nodiscard]] Bytes folder_size() const;
};

// What goes into the copy of a workspace.
struct Listing {
  struct Item {
    TarEntry entry;
    // Where a file is, if not at its path under the root.
    std::string source;
  };

  // `own_folders` are mcpsidecar's, and stay out.
  Listing(const policy::Spec& spec, const std::vector<fs::path>& own_folders);

  // What Git would ignore if these .gitignore files, by their folder, took the place of the host's.
  [[nodiscard]] Patterns ignored_with(FileSet replaced) const;

  fs::path root;
  std::vector<Item> items;
  // Files that are made for the sandbox, such as a git config without credentials.
  FileSet made;
  Footprint footprint;

  // Paths that are never copied, and never applied.
  Strings closed;
  // Those that the repository tracks, and that are closed or excluded.
  Strings tracked_left_out;
  Watched watched;
  Patterns include;
  Patterns exclude;
  // From the top of the repository that the root is in. Ignore patterns start there.
  std::string prefix;
  FileSet exclude_files;
  FileSet ignore_files;

  // Empty unless the root is a repository's top, with a commit.
  std::string head;
  Settings identity;
};

}  // namespace mcpsidecar::workspace
