#include "mcpsidecar/run/workspace_inputs.hpp"

#include <fmt/format.h>

#include "mcpsidecar/base/log.hpp"
#include "mcpsidecar/record/stored_run.hpp"
#include "mcpsidecar/spec/layout.hpp"

namespace mcpsidecar::run {
namespace {

using workspace::Footprint;

void make_room(const spec::Spec& spec, const char* key, const Footprint& footprint, Bytes& limit) {
  if (footprint.files == 0) return;
  const Bytes needed = footprint.folder_size();
  const bool stated = spec.states_limit(key);
  if (stated ? needed > limit : needed > workspace::machine_memory() / 2) {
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

WorkspaceInputs::WorkspaceInputs(spec::Spec& spec, const Options& options, workspace::OnConflict on_conflict)
    : cache_store(spec.folder()) {
  Footprint work;
  Footprint in_home;
  const named::State state = options.named ? options.named->store->state() : named::State();
  const bool is_new = state.stage == named::Stage::kNew;
  if (spec.workspace && (is_new || options.named->syncs)) {
    listing.emplace(spec, workspace::own_folders(spec.workspace->path, options.base_directory));
    work = listing->footprint;
  }
  if (!is_new) {
    try {
      if (listing) previous.emplace(state.collected, *listing, on_conflict);
    } catch (const Error& error) {
      throw Error("bring your changes into", options.named->store->name(), error.cause(),
                  error.hint() + (error.hint().empty() ? "" : ". ") + "--no-sync starts it as it is");
    }
    return;
  }
  if (!options.continued.empty()) {
    const record::StoredRun run(options.continued);
    const std::string name = near_path(run.directory).string();
    if (listing || fs::exists(run.directory / "workspace")) {
      if (!listing) throw Error("continue", name, "it had a workspace, and this spec has none");
      previous.emplace(run.directory, *listing, on_conflict).measure(work);
    }
    home = workspace::CacheStore::open(cache_store.home(run.id()));
    if (home)
      home->measure(in_home);
    else if (member(run.metadata, "home_kept") == true)
      log::warning(
          "the home folder of {} is gone: the latest {} of a project are kept, on the machine that ran them",
          name, workspace::CacheStore::kHomes);
    else if (!previous)
      throw Error("continue", name, "it left no workspace and no home folder",
                  "a home folder is kept under the profile development");
  }
  for (const spec::Cache& cache : spec.caches) {
    try {
      const auto stored = workspace::CacheStore::open(cache_store.cache(cache.name));
      if (!stored) continue;
      stored->measure(is_within(cache.path, layout::kWork) ? work : in_home);
      caches.emplace(cache.name, *stored);
    } catch (const Error& error) {
      throw Error("read", "the cache " + cache.name, error.what(), "`mcpsidecar clean --caches` empties it");
    }
  }
  if (options.named) return;
  make_room(spec, "disk", work, spec.limits.disk);
  make_room(spec, "home", in_home, spec.limits.home);
}

}  // namespace mcpsidecar::run
