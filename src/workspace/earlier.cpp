#include "mcpsidecar/workspace/earlier.hpp"

#include "mcpsidecar/base/error.hpp"
#include "mcpsidecar/base/log.hpp"
#include "mcpsidecar/workspace/walk.hpp"

namespace mcpsidecar::workspace {

Earlier::Earlier(const fs::path& run_directory, const Listing& listing)
    : changes(Changes::load(run_directory)),
      before(changes.folder / Changes::kBefore),
      after(changes.folder / Changes::kAfter) {
  if (changes.root != listing.root)
    throw Error(
        "continue", near_path(run_directory).string(),
        "its workspace was " + changes.root.string() + ", and this one's is " + listing.root.string());
  const Fd root = open_file(listing.root, O_PATH | O_DIRECTORY);
  const std::set<std::string> applied = changes.applied();
  const bool host_moved = changes.base != listing.head;
  if (host_moved && !changes.commits.empty())
    log::status(
        "your HEAD has moved since that run, and the copy is on yours. That run's last commit is there too, "
        "as {}, on no branch",
        changes.head.substr(0, 12));
  // Its index would show the host's later commits undone, and its refs would rewind them.
  const auto is_stale = [&](const TarEntry& entry) {
    if (!host_moved || !entry.path.starts_with(".git/") || changes.find(entry.path) != nullptr) return false;
    if (changes.commits.empty()) return entry.path == ".git/index";
    return !is_under(entry.path, ".git/objects") || entry.kind == TarEntry::Kind::kRemoved;
  };
  for (Stored& stored : after.entries()) {
    const std::string& path = stored.entry.path;
    const Change* change = changes.find(path);
    const bool mode_only = change != nullptr && host_has(root.get(), path, change->before, before);
    const bool taken = change != nullptr && !within_git(path) && !mode_only &&
                       (applied.contains(path) || host_has(root.get(), path, change->after, after));
    if (taken || is_stale(stored.entry)) continue;
    overlaid.insert(path);
    overlay.push_back(std::move(stored));
  }
}

}  // namespace mcpsidecar::workspace
