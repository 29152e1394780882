// The commands that stop, remove or reach into one named sandbox.

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "mcpsidecar/base/log.hpp"
#include "mcpsidecar/cli/named_start.hpp"
#include "mcpsidecar/cli/run_lookup.hpp"
#include "mcpsidecar/cli/spec_edit.hpp"
#include "mcpsidecar/engine/docker_engine.hpp"
#include "mcpsidecar/engine/volumes.hpp"
#include "mcpsidecar/named/client.hpp"
#include "mcpsidecar/record/stored_run.hpp"
#include "mcpsidecar/run/lease.hpp"
#include "mcpsidecar/terminal/terminal.hpp"
#include "mcpsidecar/workspace/applied.hpp"

namespace mcpsidecar::cli {

using named::Store;

int stop_sandbox(const NamedArguments& arguments) {
  const auto store = Store::find(arguments.name);
  const bool was_running = named::stop(*store);
  if (arguments.json) print_json({{"name", store->name()}, {"was_running", was_running}});
  log::status("{} {}", store->name(), was_running ? "has stopped, and its files are kept" : "isn't running");
  return 0;
}

int remove_sandbox(const NamedArguments& arguments, const HostArguments& host) {
  const auto store = Store::find(arguments.name);
  const std::string& name = store->name();
  while (!store->try_lock()) {
    if (arguments.force)
      named::stop(*store);
    else if (named::connect_to(*store))
      throw Error("remove", name, "it is running", fmt::format("`mcpsidecar stop {}` stops it", name));
  }
  const named::State state = store->state();
  if (!arguments.force && state.has_workspace && state.stage != named::Stage::kNew) {
    const auto changes = workspace::Changes::load(collected_record(store, host));
    std::string work = workspace::unapplied_work(changes);
    if (work.empty() && !changes.left.empty())
      work = count_of(changes.left.size(), "path") + " that couldn't be collected";
    if (!work.empty()) {
      throw Error("remove", name, "it has unapplied work: " + work,
                  fmt::format("`mcpsidecar runs diff {}` shows that, and --force removes it anyway", name));
    }
  }
  // A killed run's container may still have the volumes.
  run::sweep_dead_runs(*engine::docker_engine());
  engine::remove_volumes(state.volumes());
  store->remove();
  if (arguments.json) print_json({{"name", name}, {"disk_bytes", state.work_bytes + state.home_bytes}});
  // The summary of a run that --force has stopped refers to its changes by the name, which is now gone.
  const bool may_have_work =
      arguments.force && state.has_workspace && state.stage == named::Stage::kCollected;
  log::status("removed {}; the records of its runs stay{}", name,
              may_have_work && fs::exists(state.collected)
                  ? fmt::format(", and `mcpsidecar runs diff {}` shows its last changes",
                                record::run_argument(state.collected))
                  : "");
  return 0;
}

int attach_to_sandbox(const NamedArguments& arguments) {
  return named::attach(*Store::find(arguments.name)).value_or(0);
}

int execute_in_sandbox(const NamedArguments& arguments, const Strings& command) {
  if (command.empty() || command.front().empty() || !arguments.values.empty())
    throw Error("exec needs a command after `--`",
                fmt::format("write: mcpsidecar exec {} -- COMMAND...", arguments.name));
  return named::execute(*Store::find(arguments.name), command,
                        !arguments.no_terminal && terminal::has_terminal());
}

int allow_hosts(const NamedArguments& arguments) {
  const auto store = Store::find(arguments.name);
  const Json reply = named::ask(*store, {{"verb", "allow"}, {"hosts", arguments.values}});
  const Strings entries = reply.at("allowed");
  log::status("{} may now reach {}{}", store->name(), fmt::join(entries, ", "),
              arguments.save ? "" : ", until it stops; --save adds that to the spec");
  if (arguments.save) {
    const named::State state = store->state();
    const fs::path file = near_path(spec_of(state));
    write_spec(
        file,
        spec_with({{.key = "allowed_domains", .values = entries}}, file, record::StoredRun(state.run)).after);
  }
  if (arguments.json) print_json({{"name", store->name()}, {"allowed", entries}, {"saved", arguments.save}});
  return 0;
}

int publish_ports(const NamedArguments& arguments) {
  const auto store = Store::find(arguments.name);
  Json published = Json::array();
  for (const std::string& given : arguments.values) {
    const Json& port = published.emplace_back(named::ask(*store, {{"verb", "publish"}, {"port", given}}));
    log::status("port {} of the sandbox is at http://localhost:{}", to_text(port["port"]),
                to_text(port["host_port"]));
  }
  if (arguments.json) print_json(published);
  return 0;
}

}  // namespace mcpsidecar::cli
