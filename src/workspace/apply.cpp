#include "mcpsidecar/workspace/apply.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <sys/stat.h>

#include <ranges>

#include "mcpsidecar/base/error.hpp"
#include "mcpsidecar/base/log.hpp"
#include "mcpsidecar/base/tar.hpp"
#include "mcpsidecar/workspace/diff.hpp"
#include "mcpsidecar/workspace/transaction.hpp"
#include "mcpsidecar/workspace/walk.hpp"

namespace mcpsidecar::workspace {
namespace {

using Kind = TarEntry::Kind;

std::string first_lines(const Strings& lines) {
  constexpr size_t kMost = 20;
  const auto shown = std::span(lines).first(std::min(lines.size(), kMost));
  return fmt::format("\n{}{}", fmt::join(shown, "\n"),
                     lines.size() > kMost ? fmt::format("\nand {} more", lines.size() - kMost) : "");
}

// Programs replace a file with a new one, under the sandbox's umask. That must not open up a private file.
mode_t mode_for(const Change& change) {
  const mode_t after = change.after.value().entry.mode;
  if (!change.before || change.before->entry.kind != Kind::kFile) return after & ~mode_t{S_IWOTH};
  const mode_t before = change.before->entry.mode;
  return after == (before & ~mode_t{022}) ? before : after & (before | ~mode_t{066});
}

class Application {
 public:
  explicit Application(const Changes& changes)
      : changes_(changes),
        root_(open_file(changes.root, O_PATH | O_DIRECTORY)),
        before_(changes.folder / Changes::kBefore),
        after_(changes.folder / Changes::kAfter) {}

  void weigh(const Change& change, Flagged flagged) {
    if (const auto rest = within_git(change.path); rest && flagged == Flagged::kApply) {
      const auto folder =
          look(root_.get(), clean_path(change.path.substr(0, change.path.size() - rest->size())));
      if (folder && folder->kind == Kind::kFile)
        return log::warning("{} is left out: this checkout's git folder is elsewhere",
                            shown_path(change.path));
    }
    const auto found = look(root_.get(), change.path);
    const bool lacks_mode = found && found->kind == Kind::kFile && change.before && change.after &&
                            mode_for(change) != change.before->entry.mode && found->mode != mode_for(change);
    const bool untouched =
        is_git_config(change)
            ? found && found->kind == Kind::kFile
            : !change.before_lost && host_has(root_.get(), change.path, change.before, before_) &&
                  (!found || found->kind != Kind::kFile || found->mode == change.before.value().entry.mode);
    if (is_git_config(change)
            ? untouched && added_settings(change).empty()
            : !untouched && !lacks_mode && host_has(root_.get(), change.path, change.after, after_)) {
      result.present.push_back(&change);
    } else if (!changes_.flag_of(change).empty() && flagged == Flagged::kLeave) {
      result.held.push_back(&change);
    } else if (untouched) {
      result.written.push_back(&change);
    } else {
      refuse(change, !change.before ? "the host has a file there that the run didn't start from"
                     : found        ? "it has changed on the host"
                                    : "it has gone from the host");
    }
  }

  // Once all are weighed. A new folder comes only with something in it, unless it was meant to be empty.
  void drop_unneeded_folders() {
    std::set<std::string> needed;
    for (const Change* change : std::views::reverse(result.written)) {
      if (change->before || changes_.is_shown(*change) || !change->is_folder()) needed.insert(change->path);
      if (needed.contains(change->path)) needed.insert(fs::path(change->path).parent_path());
    }
    std::erase_if(result.written, [&](const Change* change) { return !needed.contains(change->path); });
  }
  void require_a_clear_way() {
    const std::set<const Change*> coming(result.written.begin(), result.written.end());
    const auto goes = [&](const std::string& path) { return coming.contains(changes_.find(path)); };
    for (const Change* change : result.written) {
      if (!change->after) continue;
      for (fs::path above = fs::path(change->path).parent_path(); !above.empty();
           above = above.parent_path()) {
        const auto found = look(root_.get(), above);
        const bool replaced = goes(above);
        if (replaced ? !changes_.find(above)->is_folder() : found && found->kind != Kind::kFolder)
          refuse(*change, fmt::format("{} is {}", shown_path(above.string()),
                                      found && found->kind == Kind::kLink ? "a link" : "not a folder"));
      }
      if (!change->was_folder() || change->is_folder()) continue;
      walk(open_beneath(root_.get(), change->path, O_RDONLY | O_DIRECTORY).get(), change->path + "/",
           [&](int /*parent*/, const std::string& /*name*/, const TarEntry& entry) {
             if (!goes(entry.path))
               refuse(*change, "the host's folder still holds " + shown_path(entry.path));
             return goes(entry.path);
           });
    }
    if (conflicts_.empty()) return;
    throw Error("", "nothing was applied", first_lines(conflicts_),
                "name the other paths to apply only those, or merge by hand from `mcpsidecar runs diff`; "
                "--branch brings commits");
  }

  void write() const {
    if (result.written.empty()) return;
    Transaction transaction(changes_.root);
    std::map<const Change*, std::string> staged;
    for (const Change* change : result.written) {
      if (change->after && !change->is_folder()) staged[change] = stage(transaction, *change);
    }
    for (const Change* change : std::views::reverse(result.written)) {
      if (change->was_folder())
        transaction.remove_folder(change->path);
      else if (change->before && !staged.contains(change))
        transaction.remove_file(change->path);
    }
    for (const Change* change : result.written) {
      if (change->is_folder()) transaction.make_folder(change->path, change->after.value().entry.mode);
      if (staged.contains(change)) transaction.put(staged.at(change), change->path);
    }
    transaction.commit();
  }

  Applied result;

 private:
  static bool is_git_config(const Change& change) {
    return within_git(change.path) == "config" && change.before && change.after;
  }

  void refuse(const Change& change, std::string_view why) {
    conflicts_.push_back(fmt::format("{}: {}", shown_path(change.path), why));
  }

  // The sandbox's config was never the host's whole one, so only what the workload set is carried over.
  [[nodiscard]] Settings added_settings(const Change& change) const {
    const TemporaryDirectory scratch;
    write_files(scratch.path(), {{"before", before_.text(change.before.value())},
                                 {"after", after_.text(change.after.value())}});
    Settings added = read_settings(scratch.path() / "after");
    for (const fs::path& file : {scratch.path() / "before", changes_.root / change.path}) {
      for (const Setting& known : read_settings(file)) std::erase(added, known);
    }
    return added;
  }

  std::string stage(Transaction& transaction, const Change& change) const {
    const Stored& after = change.after.value();
    TarEntry entry = after.entry;
    if (is_git_config(change)) {
      entry.mode = look(root_.get(), change.path).value().mode;
      const std::string text =
          read_file(changes_.root / change.path) + "\n" + settings_text(added_settings(change));
      return transaction.stage(entry, [&](int file) { write_all(file, text, change.path); });
    }
    entry.mode = mode_for(change);
    return transaction.stage(entry, [&](int file) {
      after_.read(after, [&](std::string_view block) { write_all(file, block, change.path); });
    });
  }

  const Changes& changes_;
  Fd root_;
  Archive before_;
  Archive after_;
  Strings conflicts_;
};

// Those of each new commit, and those by which the last differs from the base.
std::set<std::string> paths_in_commits(const Changes& changes) {
  const char* const operation = "read the commits";
  std::string listed =
      git(changes.root,
          {"log", "--no-show-signature", "--format=", "--name-only", "-z", "--no-renames", "--no-relative",
           "--ignore-submodules=none", "--root", "-c", changes.head, "--not", "--all", "--"},
          operation);
  listed += '\0';
  listed += changes.base.empty()
                ? git(changes.root, {"ls-tree", "-r", "--name-only", "-z", changes.head}, operation)
                : git(changes.root, {"diff-tree", "-r", "--name-only", "-z", changes.base, changes.head},
                      operation);
  std::set<std::string> paths;
  for (const std::string_view path : split(listed, '\0')) paths.emplace(path);
  return paths;
}

}  // namespace

Applied apply(const Changes& changes, const std::vector<const Change*>& chosen, Flagged flagged) {
  Application application(changes);
  for (const Change* change : chosen) application.weigh(*change, flagged);
  application.drop_unneeded_folders();
  application.require_a_clear_way();
  try {
    application.write();
  } catch (const Error& error) {
    throw Error("", "nothing was applied", error.what());
  }
  Strings paths;
  for (const Change* change : application.result.written) paths.push_back(change->path);
  try {
    changes.note_applied(paths);
  } catch (const Error& error) {
    log::warning("{}", error.what());
  }
  return std::move(application.result);
}

void apply_as_branch(const Changes& changes, const std::string& branch, Flagged flagged) {
  if (changes.commits.empty())
    throw Error("make", "a branch", "the sandbox's HEAD had no commit that yours lacked",
                "without --branch, its files are applied; for another branch of its own, check that out with "
                "`run --continue`");
  if (!is_word(changes.head, "") || !is_word("0" + changes.base, ""))
    throw Error("make", "a branch", "the record names no commit");
  // --strict refuses malformed objects, and trees with a .git in them.
  git(changes.root, {"index-pack", "--strict", "--stdin"}, "take the commits",
      changes.folder / Changes::kPack);
  Strings held;
  for (const std::string& path : paths_in_commits(changes)) {
    if (changes.is_closed(path))
      throw Error("make", "a branch",
                  fmt::format("the commits hold {}, which is mcpsidecar's own", shown_path(path)));
    const Change* change = changes.find(path);
    const std::string flag = change != nullptr ? change->flag : flag_for(path, "", changes.watched);
    if (!flag.empty()) held.push_back(fmt::format("{} ({})", shown_path(path), flag));
  }
  if (!held.empty() && flagged == Flagged::kLeave)
    throw Error("", "no branch was made, since the commits change what the host would execute",
                first_lines(held), "read them, and add --allow-flagged");
  git(changes.root, {"branch", "--no-track", "--", branch, changes.head}, "make the branch");
}

}  // namespace mcpsidecar::workspace
