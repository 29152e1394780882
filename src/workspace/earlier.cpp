#include "mcpsidecar/workspace/earlier.hpp"

#include "mcpsidecar/base/error.hpp"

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
  // With no commit of its own, an index from before the host's latest commit would show that one undone.
  const bool stale_index = changes.base != listing.head && changes.commits.empty();
  for (Stored& stored : after.entries()) {
    const std::string& path = stored.entry.path;
    const Change* change = changes.find(path);
    const bool mode_only = change != nullptr && host_has(root.get(), path, change->before, before);
    const bool taken = change != nullptr && !within_git(path) && !mode_only &&
                       (applied.contains(path) || host_has(root.get(), path, change->after, after));
    if (taken || (stale_index && path == ".git/index")) continue;
    overlaid.insert(path);
    overlay.push_back(std::move(stored));
  }
}

}  // namespace mcpsidecar::workspace
