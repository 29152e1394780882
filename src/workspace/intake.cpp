#include "mcpsidecar/workspace/intake.hpp"

#include <ranges>

#include "mcpsidecar/base/error.hpp"
#include "mcpsidecar/base/tar.hpp"
#include "mcpsidecar/workspace/walk.hpp"

namespace mcpsidecar::workspace {
namespace {

using Kind = TarEntry::Kind;

class Intake {
 public:
  Intake(const fs::path& folder, const Listing& listing, const Manifest& manifest, const Earlier* earlier)
      : listing_(listing),
        manifest_(manifest),
        earlier_(earlier),
        after_(folder / Changes::kAfter),
        file_(open_file(folder / Changes::kBefore, O_WRONLY | O_CREAT | O_TRUNC)),
        changes_{.folder = folder,
                 .root = listing.root,
                 .closed = listing.closed,
                 .watched = listing.watched,
                 .base = listing.head} {}

  Changes sort() && {
    const std::vector<Stored> entries = after_.entries();
    const Patterns ignored = listing_.ignored_with(ignore_files(entries));
    for (const Stored& stored : entries) {
      if (stored.entry.kind == Kind::kRemoved && hides_hosts(stored.entry.path)) continue;
      if (is_for_host(stored.entry, ignored))
        changes_.list.push_back(change_of(stored));
      else if (stored.entry.kind != Kind::kFolder && !is_gits_own(stored.entry.path))
        ++changes_.ignored;
    }
    before_.finish();
    std::ranges::sort(changes_.list, {}, &Change::path);
    drop_hollow_folders(entries);
    pair_renames();
    return std::move(changes_);
  }

 private:
  [[nodiscard]] FileSet ignore_files(const std::vector<Stored>& entries) const {
    FileSet files;
    Bytes room = kMiB;
    for (const Stored& stored : entries) {
      const std::string& path = stored.entry.path;
      if (fs::path(path).filename() != ".gitignore" || stored.entry.size > room) continue;
      room -= stored.entry.size;
      files[path.substr(0, path.rfind('/') + 1)] =
          stored.entry.kind == Kind::kFile ? after_.text(stored) : "";
    }
    return files;
  }

  // Whether an earlier run made a file where the host has since got its own, which no sandbox has seen.
  [[nodiscard]] bool hides_hosts(const std::string& path) const {
    if (earlier_ == nullptr || !earlier_->overlaid.contains(path)) return false;
    const Change* first = earlier_->changes.find(path);
    return first == nullptr || !first->before;
  }

  // In a git folder that was copied in.
  [[nodiscard]] bool is_gits_own(const std::string& path) const {
    const auto rest = within_git(path);
    return rest && manifest_.contains(path.substr(0, path.size() - rest->size()) + "config");
  }

  [[nodiscard]] bool is_for_host(const TarEntry& entry, const Patterns& ignored) const {
    const std::string& path = entry.path;
    const bool is_folder = entry.kind == Kind::kFolder;
    if (changes_.is_closed(path)) return false;
    // Objects, refs and the index reach the host only as commits.
    if (const auto rest = within_git(path)) {
      const bool hook = rest->starts_with("hooks/") && !rest->ends_with(".sample") &&
                        entry.kind != Kind::kRemoved && !is_folder;
      return is_gits_own(path) &&
             (hook || (entry.kind == Kind::kFile && (*rest == "config" || *rest == "info/attributes")));
    }
    if (manifest_.contains(path)) return true;
    if (entry.kind == Kind::kRemoved || listing_.exclude.covers(path, is_folder)) return false;
    return listing_.include.covers(path, is_folder) ||
           !ignored.covers(listing_.prefix + path, is_folder, listing_.prefix.size());
  }

  // False if the host's file is no longer the one that was copied in.
  bool keep_hosts(const Fingerprint& copied, Change& change) {
    const auto found = look(root_.get(), change.path);
    if (!found || found->kind != copied.kind || found->size != copied.size) return false;
    const Fd file = found->size > 0 ? open_beneath(root_.get(), change.path, O_RDONLY | O_NONBLOCK) : Fd();
    if (found->size > 0 && !file) return false;
    change.before = before_.add(*found, file.get());
    return before_.manifest.at(change.path) == copied;
  }

  Change change_of(const Stored& stored) {
    const std::string& path = stored.entry.path;
    const bool is_folder = stored.entry.kind == Kind::kFolder ||
                           (stored.entry.kind == Kind::kRemoved && manifest_.contains(path) &&
                            manifest_.at(path).kind == Kind::kFolder);
    // A folder is flagged for what it would hold.
    Change change{.path = path,
                  .flag = flag_for(is_folder ? path + "/_" : path, stored.entry.target, listing_.watched)};
    if (stored.entry.kind != Kind::kRemoved) change.after = stored;
    const auto copied = manifest_.find(path);
    // What lay over the host's file was based on an older one.
    const Change* first =
        earlier_ != nullptr && earlier_->overlaid.contains(path) ? earlier_->changes.find(path) : nullptr;
    if (first != nullptr && first->before) {
      change.before_lost = first->before_lost;
      change.before = !first->before_lost ? before_.add(earlier_->before, *first->before) : first->before;
    } else if (const auto made = listing_.made.find(path); made != listing_.made.end()) {
      change.before = before_.add_text(path, made->second);
    } else if (copied != manifest_.end() && !hides_hosts(path) && !keep_hosts(copied->second, change)) {
      change.before = {{path, copied->second.kind, copied->second.mode}};
      change.before_lost = true;
    }
    return change;
  }

  // A new folder that holds only ignored files is no change.
  void drop_hollow_folders(const std::vector<Stored>& entries) {
    std::map<std::string, bool> is_needed;
    for (const Stored& stored : std::views::reverse(entries)) {
      const std::string& path = stored.entry.path;
      const auto inside = is_needed.find(path);
      const bool listed = changes_.find(path) != nullptr && (inside == is_needed.end() || inside->second);
      is_needed[fs::path(path).parent_path()] |= listed;
    }
    std::erase_if(changes_.list, [&](const Change& change) {
      const auto found = is_needed.find(change.path);
      return !change.before && found != is_needed.end() && !found->second;
    });
  }

  void pair_renames() {
    const Archive before(changes_.folder / Changes::kBefore);
    std::multimap<std::pair<Bytes, std::uint64_t>, Change*> removed;
    for (Change& change : changes_.list) {
      if (change.after || change.before_lost || change.before.value().entry.size == 0) continue;
      const Fingerprint& print = before_.manifest.at(change.path);
      removed.emplace(std::pair(print.size, print.hash), &change);
    }
    for (Change& change : changes_.list) {
      if (removed.empty() || change.before || !change.after) continue;
      Fingerprint print = Fingerprint::of(change.after->entry);
      after_.read(*change.after, [&](std::string_view block) { print.add(block); });
      const auto found = removed.find({print.size, print.hash});
      // A rename is shown without its content, so the hash alone won't do.
      if (found == removed.end() ||
          !after_.same_bytes(*change.after, before.descriptor(), found->second->before.value().offset))
        continue;
      change.partner = found->second->path;
      found->second->partner = change.path;
      removed.erase(found);
    }
  }

  const Listing& listing_;
  const Manifest& manifest_;
  const Earlier* earlier_;
  Fd root_ = Fd(::open(listing_.root.c_str(), O_PATH | O_DIRECTORY | O_CLOEXEC));
  Archive after_;
  Fd file_;
  Packer before_{[this](std::string_view bytes) { write_all(file_.get(), bytes, Changes::kBefore); }};
  Changes changes_;
};

}  // namespace

Changes take_in(const fs::path& folder, const Listing& listing, const Manifest& manifest,
                const Earlier* earlier) {
  return Intake(folder, listing, manifest, earlier).sort();
}

bool touches_refs(const fs::path& folder) {
  return std::ranges::any_of(Archive(folder / Changes::kAfter).entries(), [](const Stored& stored) {
    return is_under_any(stored.entry.path, {".git/HEAD", ".git/refs", ".git/packed-refs", ".git/reftable"});
  });
}

}  // namespace mcpsidecar::workspace
