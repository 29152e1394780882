#include "mcpsidecar/run/named_run.hpp"

#include <fmt/format.h>

#include "mcpsidecar/base/log.hpp"
#include "mcpsidecar/engine/volumes.hpp"
#include "mcpsidecar/generate/record_files.hpp"
#include "mcpsidecar/record/stored_run.hpp"
#include "mcpsidecar/run/change_collector.hpp"
#include "mcpsidecar/run/with_run_record.hpp"

namespace mcpsidecar::run {
namespace {

using named::Stage;
using named::State;

bool has_changes(const fs::path& record) {
  return !record.empty() && fs::exists(record / "workspace" / workspace::Changes::kIndex);
}

}  // namespace

NamedRun::NamedRun(RunContainers& containers, const policy::Policy& policy, const Options& options,
                   const Preparation& ready)
    : containers_(containers),
      policy_(policy),
      options_(options),
      named_(*options.named),
      workspace_(containers, policy, *named_.store),
      disk_(containers, policy, *named_.store),
      requests_(containers, policy, options, ready, workspace_) {}

void NamedRun::prepare(const WorkspaceInputs& inputs) {
  const std::string& image = containers_.context.images.workload.name;
  if (const State state = named_.store->state(); !state.image.empty() && state.image != image)
    log::status(
        "the image of {} has changed. Its files are kept, but what was built for the old one may need "
        "rebuilding",
        named_.store->name());
  named_.store->update([&](State& state) {
    state.image = image;
    state.runtime = options_.container_runtime;
    state.waived_layers = generate::waived_names(policy_);
    state.detached = named_.background.has_value();
    state.published = options_.published->list();
    state.granted.clear();
    state.refused.clear();
  });
  workspace_.prepare(inputs);
}

void NamedRun::open() {
  named::Store& store = *named_.store;
  store.update(named_.remember);
  disk_.start();
  server_.emplace(std::move(named_.control_socket),
                  [this](const auto&... each) { return requests_.answer(each...); });
  if (!named_.background) return;
  log::status("started {0}\n`mcpsidecar attach {0}` shows it, and `mcpsidecar stop {0}` stops it",
              store.name());
  named_.background->release(store.file(named::Store::kLog));
}

void NamedRun::close() {
  server_.reset();
  disk_.stop();
}

void NamedRun::collect(Summary& summary) {
  named::Store& store = *named_.store;
  try {
    if (store.state().has_workspace) {
      const workspace::Changes changes = workspace_.collect(containers_.recorder.record().directory());
      containers_.recorder.journal("workspace_changes", counts_of(changes));
      summarize(changes, store.name(), summary);
    }
    store.update([](State& state) { state.stage = Stage::kCollected; });
    if (!named_.resume_command.empty())
      summary.next_step += fmt::format("\n`{}` resumes the conversation", named_.resume_command);
    disk_.measure();
  } catch (const Error& error) {
    log::report(error);
    containers_.monitor.fail(
        {record::Outcome::kLimitExceeded, record::kOwnFailure, error.what(),
         fmt::format("its files are kept, and `mcpsidecar runs diff {}` tries again", store.name())});
  }
}

void require_volumes(const named::Store& store) {
  const State state = store.state();
  if (engine::has_volumes(state.volumes())) return;
  const std::string work =
      has_changes(state.collected)
          ? fmt::format("`mcpsidecar runs apply {}` still has the changes that were last collected, and ",
                        record::run_argument(state.collected))
          : "";
  throw Error("use", "the sandbox " + store.name(),
              "this Docker engine doesn't have its volumes. They were removed, as by `docker volume prune`, "
              "or it was made on another engine",
              fmt::format("{}`mcpsidecar rm --force {}` frees the name", work, store.name()));
}

void collect_changes(const std::shared_ptr<named::Store>& store, Options options) {
  const State state = store->state();
  if (!state.has_workspace || state.stage == Stage::kNew ||
      (state.stage != Stage::kInUse && has_changes(state.collected)))
    return;
  if (state.stage == Stage::kSyncing) {
    throw Error(
        "use", "the sandbox " + store->name(),
        fmt::format(
            "it was stopped while your changes were brought in, and its record {} has been removed since",
            state.collected.string()),
        "start it with --no-sync; those of your changes that it has got then count as its own");
  }
  require_volumes(*store);
  log::status("collecting the changes that {} has", store->name());

  // The project's spec may have changed or broken since, and none of what it grants is needed.
  spec::Spec spec = spec::parse_spec(fmt::format("profile = 'development'\nwaived_layers = {}\nimage.apt = "
                                                 "['git']\nlimits = {{memory = '4g', disk = '1024g'}}",
                                                 to_text(state.waived_layers)),
                                     state.project / "sandbox_spec.toml");
  spec.storage = state.storage();
  spec.storage->image = state.image;
  const policy::Policy policy = policy::resolve(std::move(spec), {});
  options.container_runtime = state.runtime;
  options.named = std::make_shared<NamedOptions>(NamedOptions{.store = store, .collects_for = state.run});
  const Preparation ready = prepare(policy, options, {});
  const int code =
      with_run_record(policy, options, ready, {}, [&](RunContainers& containers, Summary& summary) {
        containers.start();
        NamedWorkspace workspace(containers, policy, *store);
        workspace.load();
        containers.recorder.journal("workspace_changes",
                                    counts_of(workspace.collect(containers.recorder.record().directory())));
        store->update([](State& now) { now.stage = Stage::kCollected; });
        summary.ending = {record::Outcome::kExited, 0};
      });
  if (code != 0) throw Error("collect", "the changes of " + store->name(), "its files are as they were");
}

}  // namespace mcpsidecar::run
