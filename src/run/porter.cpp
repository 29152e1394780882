#include "mcpsidecar/run/porter.hpp"

#include <fmt/format.h>

#include "mcpsidecar/base/hash.hpp"
#include "mcpsidecar/base/log.hpp"
#include "mcpsidecar/policy/layout.hpp"
#include "mcpsidecar/run/errand.hpp"
#include "mcpsidecar/sandbox/upload.hpp"
#include "mcpsidecar/workspace/diff.hpp"
#include "mcpsidecar/workspace/inside.hpp"
#include "mcpsidecar/workspace/intake.hpp"

namespace mcpsidecar::run {
namespace {

namespace layout = policy::layout;
using workspace::Archive;
using workspace::Changes;
using workspace::Manifest;
using workspace::Packer;
using When = Errand::When;

Manifest add_all(Packer& packer, const Archive& archive) {
  for (const workspace::Stored& stored : archive.entries()) packer.add(archive, stored);
  return std::move(packer.manifest);
}

const policy::Folder& holder_of(const policy::Policy& policy, const std::string& folder) {
  return policy.confinement.folder(is_within(folder, layout::kWork) ? layout::kWork : layout::kHome);
}

}  // namespace

Manifest Porter::unpack(const std::string& what, const std::string& folder,
                        const std::function<Manifest(Packer&)>& fill) {
  Errand errand(stage_, When::kBefore, "copy in " + what,
                {layout::kBinary, workspace::kInsideCommand, "unpack", folder});
  Packer packer([&](std::string_view bytes) { errand.write(bytes); });
  Manifest manifest = fill(packer);
  packer.finish();
  errand.finish();
  log::debug("copied in {}", what);
  return manifest;
}

// Otherwise git takes a file that stayed out for deleted, and `git commit -a` makes it so.
void Porter::hide_from_git(const Strings& paths) {
  if (paths.empty()) return;
  try {
    Errand errand(stage_, When::kBefore, "tell git what stayed out",
                  {"git", "-C", layout::kWork, "update-index", "--skip-worktree", "-z", "--stdin"});
    for (const std::string& path : paths) errand.write(path + '\0');
    errand.finish();
  } catch (const Error& error) {
    log::warning("{}", error.what());
  }
}

void Porter::carry_in() {
  if (const auto& listing = belongings_.listing) {
    make_directories(stage_.watch.record().directory() / "workspace");
    // For a repository that the workload makes or clones.
    sandbox::upload_file(
        stage_.sandbox(), layout::kGitConfig,
        "[include]\n\tpath = /etc/gitconfig\n" + workspace::settings_text(listing->identity));
    manifests_[layout::kWork] = unpack("the workspace", layout::kWork, [&](Packer& packer) {
      packer.add(*listing);
      Manifest hosts = std::move(packer.manifest);
      packer.manifest = {};
      if (const auto& earlier = belongings_.earlier) {
        for (const workspace::Stored& stored : earlier->overlay) packer.add(earlier->after, stored);
      }
      return hosts;
    });
    hide_from_git(listing->tracked_left_out);
  }
  if (const auto& home = belongings_.home)
    unpack("the home folder", layout::kHome, [&](Packer& packer) { return add_all(packer, *home); });
  for (const policy::Cache& cache : stage_.policy.spec.caches) {
    const auto stored = belongings_.caches.find(cache.name);
    manifests_[cache.path] = unpack("the cache " + cache.name, cache.path, [&](Packer& packer) {
      return stored != belongings_.caches.end() ? add_all(packer, stored->second) : Manifest();
    });
  }
}

std::vector<Changes::Left> Porter::fetch(const std::string& what, const std::string& folder,
                                         const Manifest& manifest, const fs::path& into) {
  constexpr Bytes kLongestHeader = 8 * kKiB;
  const policy::Folder& holder = holder_of(stage_.policy, folder);
  // Package managers make hard links, which count once for each name.
  const Bytes room = 2 * holder.size;
  Strings argv{layout::kBinary, workspace::kInsideCommand, "changes", folder, std::to_string(room)};
  for (const policy::Cache& cache : stage_.policy.spec.caches) {
    if (cache.path != folder && is_within(cache.path, folder))
      argv.push_back(fs::path(cache.path).lexically_relative(folder));
  }
  Errand errand(stage_, When::kAfter, "keep " + what, argv, into,
                room + ((holder.inodes() + manifest.size()) * kLongestHeader));
  const std::string encoded = workspace::encode(manifest);
  for (size_t at = 0; at < encoded.size(); at += link::kWindow)
    errand.write(std::string_view(encoded).substr(at, link::kWindow));
  errand.finish();
  log::debug("compared {}", what);

  const std::string errors = errand.errors();
  const auto fields = split(errors, '\0');
  std::vector<Changes::Left> left;
  for (size_t i = 0; i + 1 < fields.size(); i += 2)
    left.push_back({std::string(fields[i]), std::string(fields[i + 1])});
  return left;
}

// It is the sandbox's git that reads the workload's repository. The host takes only a pack.
void Porter::keep_commits(Changes& changes) {
  const auto git = [&](const Strings& arguments, const std::string& input = "", const fs::path& output = {}) {
    Strings argv{"git", "--git-dir", fs::path(layout::kWork) / ".git"};
    argv.insert(argv.end(), arguments.begin(), arguments.end());
    Errand errand(stage_, When::kAfter, "keep the commits", argv, output,
                  output.empty() ? kMiB : 2 * stage_.policy.confinement.limits.disk);
    if (!input.empty()) errand.write(input);
    errand.finish();
    return errand.output();
  };
  const std::string range = "HEAD\n" + (changes.base.empty() ? "" : "^" + changes.base + "\n");
  const std::string listed = git({"rev-list", "--oneline", "--no-abbrev-commit", "--ignore-missing",
                                  "--topo-order", "--max-count=1000", "--stdin"},
                                 range);
  if (listed.empty()) return;
  git({"pack-objects", "--revs", "--stdout", "--quiet"}, range, changes.folder / Changes::kPack);
  for (const std::string_view line : split(listed, '\n')) {
    const auto [id, subject] = split_once(line, ' ');
    changes.commits.push_back({std::string(id), std::string(text_prefix(subject, 200))});
  }
  changes.head = changes.commits.at(0).id;
}

void Porter::keep_workspace(Summary& summary) {
  const workspace::Listing& listing = belongings_.listing.value();
  const fs::path folder = stage_.watch.record().directory() / "workspace";
  const Manifest& manifest = manifests_.at(layout::kWork);
  auto left = fetch("the workspace's changes", layout::kWork, manifest, folder / Changes::kAfter);
  Changes changes =
      workspace::take_in(folder, listing, manifest, belongings_.earlier ? &*belongings_.earlier : nullptr);
  changes.left = std::move(left);
  changes.save();
  if (manifest.contains(".git") && workspace::touches_refs(folder)) {
    try {
      keep_commits(changes);
      changes.save();
    } catch (const Error& error) {
      log::warning("{}", error.what());
    }
  }
  stage_.watch.journal(
      "workspace_changes",
      {{"changes", changes.list.size()}, {"ignored", changes.ignored}, {"commits", changes.commits.size()}});
  summary.workspace = workspace::tally(changes);
  summary.needs_review = !changes.list.empty() || !changes.commits.empty();
  for (const auto& [path, reason] : changes.left) summary.workspace_left.push_back({path, reason});
}

bool Porter::shelve(const std::string& what, const std::string& folder, const Manifest& manifest,
                    const Archive* earlier, const fs::path& file) {
  make_directories(file.parent_path());
  const TemporaryDirectory scratch(file.parent_path());
  const fs::path changes = scratch.path() / "changes.tar";
  for (const auto& [path, reason] : fetch(what, folder, manifest, changes))
    log::debug("{}: {} was not kept: {}", what, path, reason);
  workspace::Shelf::store(file, earlier, Archive(changes));
  return fs::exists(file);
}

void Porter::carry_out(Summary& summary) {
  const auto attempt = [this](const std::function<void()>& step) {
    try {
      step();
    } catch (const std::exception& error) {
      // The run's own ending may hide the failure.
      log::report(error);
      stage_.watch.fail({record::Outcome::kSandboxLost, record::kOwnFailure, error.what(), hint_of(error)});
    }
  };
  if (belongings_.listing) attempt([&] { keep_workspace(summary); });
  const auto& caches = stage_.policy.spec.caches;
  const workspace::Shelf& shelf = belongings_.shelf;
  for (const policy::Cache& cache : caches) {
    const auto stored = belongings_.caches.find(cache.name);
    attempt([&] {
      shelve("the cache " + cache.name, cache.path, manifests_.at(cache.path),
             stored != belongings_.caches.end() ? &stored->second : nullptr, shelf.cache(cache.name));
    });
  }
  if (!stage_.policy.keeps_home() || std::ranges::count(caches, layout::kHome, &policy::Cache::path) != 0)
    return;
  attempt([&] {
    if (!shelve("the home folder", layout::kHome, {}, nullptr, shelf.home(stage_.site.scope.run_id())))
      return;
    stage_.watch.record().update_metadata({{"home_kept", true}});
    shelf.forget_old_homes();
  });
}

}  // namespace mcpsidecar::run
