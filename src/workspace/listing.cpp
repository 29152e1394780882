#include "mcpsidecar/workspace/listing.hpp"

#include <fcntl.h>
#include <fmt/format.h>

#include <set>

#include "mcpsidecar/archive/tar.hpp"
#include "mcpsidecar/base/interrupt.hpp"
#include "mcpsidecar/base/log.hpp"
#include "mcpsidecar/spec/layout.hpp"
#include "mcpsidecar/spec/lock.hpp"
#include "mcpsidecar/workspace/git_folder.hpp"
#include "mcpsidecar/workspace/transaction.hpp"
#include "mcpsidecar/workspace/walk.hpp"

namespace mcpsidecar::workspace {
namespace {

using Kind = TarEntry::Kind;

// Of a git folder, only history and the state of the checkout go in. The rest can hold credentials, or is for
// the host's own programs.
constexpr std::string_view kShared = "objects shallow";
constexpr std::string_view kOfCheckout =
    "index info/sparse-checkout MERGE_HEAD MERGE_MSG MERGE_MODE CHERRY_PICK_HEAD REVERT_HEAD "
    "rebase-merge rebase-apply";

class Lister {
 public:
  Lister(Listing& listing, bool with_credentials, bool with_history)
      : listing_(listing), with_credentials_(with_credentials), with_history_(with_history) {}

  void list() {
    const fs::path& root = listing_.root;
    Repository repository = Repository::at(root, with_credentials_);
    listing_.identity = repository.identity;
    if (repository.top != root && !repository.top.empty()) {
      if (with_history_)
        log::status("the workspace is a part of the repository {}, whose history stays out",
                    repository.top.string());
      read_rules_above(repository);
    }
    note(repository, "");
    if (repository.top == root) add_git_folder(std::move(repository), "");
    read_ignore_file("");
    walk(open_file(root, O_RDONLY | O_DIRECTORY).get(), "",
         [this](int parent, const std::string& name, const TarEntry& entry) {
           return visit(parent, name, entry);
         });
  }

  void watch(const fs::path& path, const std::string& reason) {
    std::error_code loop;
    for (const fs::path& form : {path.lexically_normal(), fs::weakly_canonical(path, loop)}) {
      if (form != listing_.root && is_within(form, listing_.root))
        listing_.watched.emplace(form.lexically_relative(listing_.root), reason);
    }
  }

 private:
  void add(TarEntry entry, std::string source = "") {
    if (entry.kind == Kind::kSpecial) return;
    clean_path(entry.path);
    listing_.footprint.add(entry);
    listing_.items.push_back({std::move(entry), std::move(source)});
  }

  void read_ignore_file(const std::string& folder) {
    const fs::path file = listing_.root / folder / ".gitignore";
    std::error_code absent;
    if (!fs::is_regular_file(file, absent)) return;
    ignored_.add(listing_.ignore_files[listing_.prefix + folder] = read_file(file), listing_.prefix + folder);
  }

  void read_rules_above(const Repository& repository) {
    ignored_.add(listing_.exclude_files[""] = repository.excludes);
    for (const fs::path& step : listing_.root.lexically_relative(repository.top)) {
      const std::string& folder = listing_.prefix;
      ignored_.add(
          listing_.ignore_files[folder] = try_read_file(repository.top / folder / ".gitignore").value_or(""),
          folder);
      listing_.prefix += step.string() + "/";
    }
    // Where the repository ignores the whole folder, its patterns say nothing about the files in it.
    if (!ignored_.covers(listing_.prefix.substr(0, listing_.prefix.size() - 1), true)) return;
    ignored_ = {};
    listing_.ignore_files.clear();
    listing_.exclude_files.clear();
  }

  // Moves its tracked paths into the listing.
  void note(Repository& repository, const std::string& folder) {
    for (auto& [path, entry] : std::exchange(repository.tracked, {}))
      listing_.tracked.emplace(folder + path, std::move(entry));
    for (const fs::path& path : repository.executed) watch(path, "git hook or config");
    if (folder.empty() && !listing_.prefix.empty()) return;
    ignored_.add(listing_.exclude_files[listing_.prefix + folder] = repository.excludes,
                 listing_.prefix + folder);
  }

  void add_tree(const fs::path& source, const std::string& path) {
    const auto top = entry_at(AT_FDCWD, real_path(source), path);
    if (!top) return;
    add(*top, real_path(source));
    if (top->kind != Kind::kFolder) return;
    walk(open_file(source, O_RDONLY | O_DIRECTORY).get(), path + "/",
         [&](int /*parent*/, const std::string& name, const TarEntry& entry) {
           if (name.ends_with(".lock") || entry.path.ends_with("/objects/info")) return false;
           add(entry, source.string() + entry.path.substr(path.size()));
           return true;
         });
    // A clone with --shared or --reference borrows its objects.
    const std::string lenders = try_read_file(source / "info/alternates").value_or("");
    for (const std::string_view lender : split(lenders, '\n')) {
      if (lenders_.insert(path + real_path(source / lender).string()).second) add_tree(source / lender, path);
    }
  }

  // A submodule and a linked worktree get a whole git folder too, since theirs is elsewhere.
  void add_git_folder(Repository repository, const std::string& folder) {
    if (!with_history_) return;
    const std::string git = folder + ".git/";
    for (const char* name :
         {".git", ".git/hooks", ".git/info", ".git/refs", ".git/refs/heads", ".git/refs/tags"})
      add({folder + name, Kind::kFolder, 0755});
    for (const std::string_view name : split(kShared, ' '))
      add_tree(repository.common_folder / name, git + std::string(name));
    for (const std::string_view name : split(kOfCheckout, ' '))
      add_tree(repository.git_folder / name, git + std::string(name));
    for (const auto& entry : fs::directory_iterator(repository.git_folder)) {
      if (const std::string name = entry.path().filename(); name.starts_with("sharedindex."))
        add_tree(entry, git + name);
    }
    listing_.made.merge(made_git_files(repository, folder));
    listing_.repositories.emplace(folder, std::move(repository));
  }

  void enter(int parent, const std::string& name, const std::string& path) {
    if (::faccessat(parent, (name + "/.git").c_str(), F_OK, 0) == 0) {
      try {
        Repository nested = Repository::at(listing_.root / path, with_credentials_);
        if (nested.top == listing_.root / path) {
          note(nested, path + "/");
          add_git_folder(std::move(nested), path + "/");
        }
      } catch (const Error& error) {
        interrupt::throw_if_pending();
        log::warning("{}/.git stays out: {}", path, error.cause());
      }
    }
    read_ignore_file(path + "/");
  }

  bool visit(int parent, const std::string& name, const TarEntry& entry) {
    const std::string& path = entry.path;
    const bool is_folder = entry.kind == Kind::kFolder;
    // What such a link leads to is what the host obeys, even if the link stays out.
    if (const std::string flag = entry.kind == Kind::kLink ? risk_of(path, "", {}) : ""; !flag.empty())
      watch(listing_.root / path, flag);
    if (const auto run = interrupted_apply(name)) {
      log::warning("an apply to this folder has not finished; `mcpsidecar runs apply {}` finishes it", *run);
      return false;
    }
    if (name == ".git" || name == ".docker_sandbox" || is_under_any(path, listing_.closed) ||
        listing_.exclude.matches(path, is_folder))
      return false;

    if (!ignored_folder_.empty() && !is_under(path, ignored_folder_)) ignored_folder_.clear();
    const bool ignored = !ignored_folder_.empty() || ignored_.matches(listing_.prefix + path, is_folder);
    if (ignored && is_folder && ignored_folder_.empty()) ignored_folder_ = path;
    if (ignored && !listing_.tracked.contains(path) && !listing_.include.covers(path, is_folder)) {
      const auto next = listing_.tracked.lower_bound(path + "/");
      const bool holds_tracked = next != listing_.tracked.end() && is_under(next->first, path);
      if (!is_folder || (!holds_tracked && !listing_.include.leads_into(path))) return false;
    }
    add(entry);
    if (is_folder) enter(parent, name, path);
    return true;
  }

  Listing& listing_;
  bool with_credentials_;
  bool with_history_;
  Patterns ignored_;
  std::string ignored_folder_;
  std::set<std::string> lenders_;
};

}  // namespace

Listing::Listing(const spec::Spec& spec, const std::vector<fs::path>& own_folders, History history)
    : IgnoreRules{.include = Patterns(spec.workspace.value().include),
                  .exclude = Patterns(spec.workspace.value().exclude)},
      root(spec.workspace.value().path) {
  for (const fs::path& folder : own_folders) {
    if (is_within(root, folder))
      throw Error("copy", root.string(), "it is part of mcpsidecar's own records or state");
    if (is_within(folder, root)) closed.push_back(folder.lexically_relative(root));
  }
  for (const spec::Cache& cache : spec.caches) {
    if (is_within(cache.path, layout::kWork))
      closed.push_back(fs::path(cache.path).lexically_relative(layout::kWork));
  }
  Lister lister(*this, spec.workspace.value().git_credentials, history == History::kIncluded);
  const fs::path file = spec.folder() / fs::path(spec.file).filename();
  for (const fs::path& path : {file, spec::lock_path(file)}) lister.watch(path, "sandbox spec");
  if (spec.agent && !spec.agent->file.empty()) lister.watch(spec.agent->file, "sandbox spec");
  if (!spec.image.dockerfile.value.empty()) lister.watch(spec.image.dockerfile.value, "sandbox spec");
  try {
    lister.list();
  } catch (const Error& error) {
    interrupt::throw_if_pending();
    throw Error(
        "", "the workspace", error.what(),
        error.hint().empty() ? "to leave a path out, list it as `exclude` under [workspace]" : error.hint());
  }
}

std::vector<fs::path> own_folders(const fs::path& root, const fs::path& base_directory) {
  const fs::path base = real_path(base_directory);
  return {is_within(root, base) ? base / "runs" : base, state_root()};
}

std::string Listing::repository_of(std::string_view path) const {
  for (size_t end = path.rfind('/'); end != std::string_view::npos && end > 0;
       end = path.rfind('/', end - 1)) {
    if (std::string folder(path.substr(0, end + 1)); repositories.contains(folder)) return folder;
  }
  return "";
}

std::optional<std::string> Listing::in_git_folder(const std::string& path) const {
  const std::string folder = repository_of(path);
  const std::string git = folder + ".git";
  if (!is_under(path, git) || !repositories.contains(folder)) return std::nullopt;
  return path.substr(std::min(path.size(), git.size() + 1));
}

}  // namespace mcpsidecar::workspace
