#include "mcpsidecar/run/run.hpp"

#include <algorithm>

#include "mcpsidecar/base/interrupt.hpp"
#include "mcpsidecar/base/log.hpp"
#include "mcpsidecar/cli/commands.hpp"
#include "mcpsidecar/cli/named_start.hpp"
#include "mcpsidecar/cli/spec_source.hpp"
#include "mcpsidecar/engine/mirrors.hpp"
#include "mcpsidecar/explain/warnings.hpp"
#include "mcpsidecar/named/client.hpp"
#include "mcpsidecar/record/manifest.hpp"
#include "mcpsidecar/record/stored_run.hpp"
#include "mcpsidecar/replay/recorder.hpp"
#include "mcpsidecar/run/named_requests.hpp"
#include "mcpsidecar/spec/lock.hpp"
#include "mcpsidecar/terminal/terminal.hpp"

namespace mcpsidecar::cli {
namespace {

Strings shell_command() { return {"sh", "-c", "if [ -x /bin/bash ]; then exec /bin/bash; else exec sh; fi"}; }

fs::path recording_of(const std::string& name, const fs::path& base) {
  if (fs::exists(name) && !fs::is_directory(name)) return name;
  if (name.ends_with(".jsonl")) throw Error("replay", name, "there is no such file");
  const fs::path run = record::find_run(base, name, {"with a recording.jsonl", [](const fs::path& each) {
                                                       return fs::exists(each / replay::kRecording);
                                                     }});
  if (!fs::exists(run / replay::kRecording))
    throw Error("replay", near_path(run).string(), "it has no recording",
                "`mcpsidecar run --record` makes one");
  if (const record::StoredRun stored(run); member(stored.metadata, "exit_code") != 0)
    log::warning("{} did not succeed, so its recording may stop short", run.filename().string());
  return run / replay::kRecording;
}

// A run that was killed or is still running counts: skipping it would silently leave its work behind.
bool has_started_a_workload(const fs::path& run_directory) {
  const record::StoredRun run(run_directory);
  return text_member(run.metadata, "outcome") != "setup_failed" &&
         contains(run.read(record::kJournal, kMiB), R"("event":"exec_start")");
}

policy::Purpose purpose_of(const RunArguments& arguments) {
  if (arguments.test_sandbox) return policy::Purpose::kSelfTest;
  if (!arguments.replay.empty()) return policy::Purpose::kReplay;
  return arguments.demo ? policy::Purpose::kDemo : policy::Purpose::kRun;
}

}  // namespace

int run_workload(RunArguments arguments, HostArguments host) {
  std::optional<NamedStart> named;
  if (arguments.name) named.emplace(arguments, host);
  if (!arguments.conflicts.empty() && !arguments.name && arguments.continued.empty())
    throw Error("--conflicts requires --continue or --name");
  if (arguments.test_sandbox && (arguments.demo || !arguments.command.empty() ||
                                 !host.egress_network.empty() || !host.resolvers.empty())) {
    throw Error("", "--test-sandbox", "it runs its own probes against its own canaries",
                "leave out the command, --demo, --egress-network and --dns");
  }
  // Stand-ins answer for the default upstream, whatever the host's variables say.
  const bool stand_ins = arguments.demo || arguments.test_sandbox;
  run::Options options = options_for(host);
  options.spec_flags = as_toml(arguments.flags);
  options.fail_on = arguments.fail_on;
  options.keep_container = arguments.keep_container;
  options.shows_timings = arguments.timings;
  options.container_runtime = host.runtime;
  options.records = arguments.record;
  const bool replays = !arguments.replay.empty();
  // A replay takes only the demo's spec.
  options.demo = arguments.demo && !replays;
  options.terminal = !stand_ins && !arguments.no_terminal && (arguments.detach || terminal::has_terminal());
  if (stand_ins || replays) options.proxy.reset();
  if (!arguments.continued.empty())
    options.continued = record::find_run(options.base_directory, arguments.continued,
                                         {"to continue", has_started_a_workload});

  spec::Spec spec = spec_for(arguments);
  if (arguments.no_setup) spec.setup.clear();
  if (replays) {
    options.recording = std::make_shared<replay::Recording>(
        recording_of(arguments.replay, options.base_directory), arguments.replay_ignore,
        spec.agent ? &spec.agent->preset : nullptr);
  }
  if ((options.terminal || arguments.detach) && !spec.states_limit("timeout"))
    spec.limits.timeout = spec::kNoTimeout;
  if (named) named->prepare(spec, options);
  if (named && arguments.command.empty() && spec.command.value.empty() && !spec.agent)
    arguments.command = shell_command();
  std::optional<run::WorkspaceInputs> inputs;
  if (!arguments.test_sandbox) inputs.emplace(spec, options, on_conflict(arguments.conflicts));
  const Environment variables =
      stand_ins ? Environment() : engine::with_mirror_settings(spec, host_environment());
  const policy::Policy policy =
      policy::resolve(std::move(spec), variables, purpose_of(arguments), arguments.command);
  if (!arguments.demo || !arguments.spec.empty()) confirm_host_access(policy, host);
  if (std::ranges::count(options.fail_on, "lock-drift") != 0 && policy.spec.mcp &&
      !policy.spec.mcp->servers.empty() && policy.spec.mcp->lock.empty())
    log::warning("there is no {}, so no tool can drift from it; `mcpsidecar lock` writes one",
                 spec::lock_path(policy.spec.file).string());
  for (const std::string& warning : policy.spec.agent ? explain::warnings(policy) : Strings())
    log::warning("{}", warning);
  if (options.demo && !policy.egress)
    throw Error("", policy.spec.file, R"(--demo needs the capability "network")");
  if (!policy.egress && !(options.egress_network.empty() && options.resolvers.empty()))
    log::warning(R"(the spec has no "network", so --egress-network and --dns do nothing)");
  if (options.demo) {
    log::status(
        "demo: the agent, its SDK, the sidecar and Squid are real. The model is a script and the "
        "documentation\n"
        "server is a stand-in, both on a network with no way out. No key is used.");
  }
  for (const std::string& given : arguments.published) {
    const spec::Relay port = runtime::parse_published_port(given);
    run::require_publishable(policy, port);
    options.published->add(port);
  }
  if (named) named->begin(options);
  interrupt::install();
  return inputs ? run::run_workload(policy, options, *inputs)
                : selftest::test_sandbox(policy, options, arguments.test);
}

int open_shell(RunArguments arguments, const HostArguments& host) {
  arguments.command = shell_command();
  arguments.is_shell = true;
  if (arguments.name) {
    const auto store = store_for(arguments);
    if (!named::connect_to(*store)) return run_workload(arguments, host);
    if (!as_toml(arguments.flags).empty() || !arguments.published.empty())
      throw Error("", store->name(), "it is running, so these flags can't change it",
                  "leave them out, or stop it first");
    return named::execute(*store, arguments.command, terminal::has_terminal());
  }
  const spec::Spec spec = spec_for(arguments);
  if (spec.profile.value == spec::Profile::kLocked && !spec.grants("shell_access")) {
    log::status(R"(a shell has to start processes, so "shell_access" is added for this run)");
    arguments.flags.capabilities.emplace_back("shell_access");
  }
  return run_workload(arguments, host);
}

}  // namespace mcpsidecar::cli
