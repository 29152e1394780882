#pragma once

#include <set>

#include "mcpsidecar/base/json.hpp"
#include "mcpsidecar/workspace/archive.hpp"

namespace mcpsidecar::workspace {

// One path that the workload changed.
struct Change {
  std::string path;
  // Absent for one that it added, and one that it removed.
  std::optional<Stored> before;
  std::optional<Stored> after;
  // The host's file changed during the run, so the bytes of `before` were not kept.
  bool before_lost = false;
  // Why the host would execute it, or nothing.
  std::string flag;
  // The other half of a rename.
  std::string partner;

  [[nodiscard]] bool was_folder() const { return before && before->entry.kind == TarEntry::Kind::kFolder; }
  [[nodiscard]] bool is_folder() const { return after && after->entry.kind == TarEntry::Kind::kFolder; }
  // "added", "modified", "deleted" or "renamed"
  [[nodiscard]] std::string_view status() const;
};

// The folder `workspace` of a run directory.
struct Changes {
  struct Commit {
    std::string id;
    std::string subject;
  };
  struct Left {
    std::string path;
    std::string reason;
  };

  // All that differed, ignored files and git's own too; the host's side of the listed changes; the commits.
  static constexpr const char* kAfter = "after.tar";
  static constexpr const char* kBefore = "before.tar";
  static constexpr const char* kPack = "commits.pack";

  fs::path folder;
  // The host's folder.
  fs::path root;
  // In order of path.
  std::vector<Change> list;
  // Changed, and not for the host.
  size_t ignored = 0;
  std::vector<Left> left;
  Strings closed;
  Watched watched;
  // The host's HEAD and the sandbox's, and the newest commits between them.
  std::string base;
  std::string head;
  std::vector<Commit> commits;

  // Throws if the run had no workspace, or its changes were never collected.
  static Changes load(const fs::path& run_directory);
  void save() const;
  [[nodiscard]] Json to_json() const;

  [[nodiscard]] const Change* find(const std::string& path) const;
  // Those at or under `paths`, or all, and what they can't do without. Throws if a path has none.
  [[nodiscard]] std::vector<const Change*> select(const Strings& paths) const;
  // Its own flag, or that of the other half of its rename.
  [[nodiscard]] const std::string& flag_of(const Change& change) const;
  // Whether a reader is shown it: a rename once, and a folder only if nothing in it is.
  [[nodiscard]] bool is_shown(const Change& change) const;
  // Whether it could write to mcpsidecar's own folders.
  [[nodiscard]] bool is_closed(std::string_view path) const;

  // The paths that `runs apply` has brought back.
  [[nodiscard]] std::set<std::string> applied() const;
  void note_applied(const Strings& paths) const;
  [[nodiscard]] fs::path applied_file() const;
};

// Whether what is at a path under `root` is that version of it, apart from its mode.
bool host_has(int root, const std::string& path, const std::optional<Stored>& version,
              const Archive& archive);

}  // namespace mcpsidecar::workspace
