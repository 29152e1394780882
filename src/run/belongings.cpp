#include "mcpsidecar/run/belongings.hpp"

#include <fmt/format.h>
#include <unistd.h>

#include "mcpsidecar/base/log.hpp"
#include "mcpsidecar/policy/layout.hpp"
#include "mcpsidecar/record/stored_run.hpp"

namespace mcpsidecar::run {
namespace {

using workspace::Footprint;

void count(const std::vector<workspace::Stored>& entries, Footprint& footprint) {
  for (const workspace::Stored& stored : entries) footprint.add(stored.entry);
}

void make_room(const policy::Spec& spec, const char* key, const Footprint& footprint, Bytes& limit) {
  if (footprint.files == 0) return;
  const Bytes needed = footprint.folder_size();
  const Bytes memory =
      static_cast<Bytes>(::sysconf(_SC_PHYS_PAGES)) * static_cast<Bytes>(::sysconf(_SC_PAGESIZE));
  const bool stated = spec.states_limit(key);
  if (stated ? needed > limit : needed > memory / 2) {
    throw Error(
        "", spec.file,
        fmt::format("the {} that go in need {}, {}", count_of(footprint.files, "file"), format_size(needed),
                    stated ? fmt::format("and `{}` is {}", key, format_size(limit))
                           : "and the copy would take over half of this machine's memory"),
        fmt::format("leave some out with `exclude` under [workspace], or set a larger `{}` under [limits]",
                    key));
  }
  if (!stated) limit += 2 * needed;
}

}  // namespace

Belongings::Belongings(policy::Spec& spec, const Options& options) : shelf(spec.folder()) {
  Footprint work;
  Footprint in_home;
  if (spec.workspace) {
    const fs::path base = real_path(options.base_directory);
    listing.emplace(spec,
                    std::vector{is_within(spec.workspace->path, base) ? base / "runs" : base, state_root()});
    work = listing->footprint;
  }
  if (!options.continued.empty()) {
    const record::StoredRun run(options.continued);
    const std::string name = near_path(run.directory).string();
    if (listing || fs::exists(run.directory / "workspace")) {
      if (!listing) throw Error("continue", name, "it had a workspace, and this spec has none");
      count(earlier.emplace(run.directory, *listing).overlay, work);
    }
    if (const fs::path file = shelf.home(run.id()); fs::exists(file))
      count(home.emplace(file).entries(), in_home);
    else if (member(run.metadata, "home_kept") == true)
      log::warning(
          "the home folder of {} is gone: the latest {} of a project are kept, on the machine that ran them",
          name, workspace::Shelf::kHomes);
    else if (!earlier)
      throw Error("continue", name, "it left no workspace and no home folder",
                  "a home folder is kept under the profile development");
  }
  for (const policy::Cache& cache : spec.caches) {
    if (!fs::exists(shelf.cache(cache.name))) continue;
    try {
      count(caches.try_emplace(cache.name, shelf.cache(cache.name)).first->second.entries(),
            is_within(cache.path, policy::layout::kWork) ? work : in_home);
    } catch (const Error& error) {
      throw Error("read", "the cache " + cache.name, error.what(), "`mcpsidecar clean --caches` empties it");
    }
  }
  make_room(spec, "disk", work, spec.limits.disk);
  make_room(spec, "home", in_home, spec.limits.home);
}

}  // namespace mcpsidecar::run
