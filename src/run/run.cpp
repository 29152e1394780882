#include "mcpsidecar/run/run.hpp"

#include <fmt/format.h>

#include <csignal>

#include "mcpsidecar/base/interrupt.hpp"
#include "mcpsidecar/base/log.hpp"
#include "mcpsidecar/base/text.hpp"
#include "mcpsidecar/crypto/certificate.hpp"
#include "mcpsidecar/demo/stand_ins.hpp"
#include "mcpsidecar/engine/mirrors.hpp"
#include "mcpsidecar/policy/secrets.hpp"
#include "mcpsidecar/run/failure_hint.hpp"
#include "mcpsidecar/run/named_run.hpp"
#include "mcpsidecar/run/setup.hpp"
#include "mcpsidecar/run/with_run_record.hpp"
#include "mcpsidecar/run/workspace_transfer.hpp"
#include "mcpsidecar/spec/layout.hpp"

namespace mcpsidecar::run {
namespace {

using namespace std::chrono_literals;
using record::Ending;
using record::Outcome;

constexpr auto kReplyTimeout = 10s;
// Between the signal that asks the workload to end, and SIGKILL.
constexpr auto kGrace = 2s;

// Squid's outer network is a second internal one, which has only the demo's mock servers.
runtime::OuterNetwork start_demo(RunContainers& containers) {
  const engine::Network network = containers.create_network("demo-network", engine::HostAddress::kAbsent);
  runtime::Helper& helper =
      containers.services.add("demo", "the demo's stand-in server", containers.context.images.sidecar,
                              policy::builtin_server_confinement());
  engine::ContainerSpec& spec = helper.sandbox.spec;
  spec.network = network.name;
  spec.outward = true;
  spec.resolvers = {"127.0.0.1"};
  spec.aliases = {demo::kHosts.begin(), demo::kHosts.end()};
  helper.sandbox.start();
  const ThrowawayTls tls = make_throwaway_tls(spec.aliases);
  link::ExecRequest request = helper.sandbox.request({layout::kBinary, "internal-demo"}, {});
  request.ready_port = demo::kPort;
  helper.launch(request);
  helper.execution().send(demo::configuration_line(tls.server));
  return {network.name, {network.subnet}, spec.resolvers, tls.ca_pem};
}

// The supervisor runs the command only if its check finds each layer in force, or waived.
void start_workload(RunContainers& containers, const policy::Policy& policy, const Environment& environment,
                    const Options& options, Summary& summary) {
  if (!containers.recorder.journal("exec_start", {{"command", policy.command}}))
    throw Error("start", "the workload", "the journal can't be written");
  // The supervisor's own deadline matters only while this process is suspended.
  containers.workload.start(environment, policy.confinement.limits.timeout + kGrace + 1s, options);
  const runtime::Execution& command = containers.workload.execution();
  containers.monitor.until([&] { return command.started() || command.exit() || containers.failure(); },
                           Clock::now() + kReplyTimeout);
  summary.check = command.check();
  if (summary.check) containers.recorder.record_check("workload", *summary.check);
}

Ending supervise(const RunContainers& containers, const policy::Policy& policy, Deadline deadline) {
  const runtime::Execution& command = containers.workload.execution();
  containers.monitor.until([&] { return command.exit() || containers.failure() || interrupt::count() > 0; },
                           deadline);
  if (containers.services.failed() != nullptr || !command.exit()) {
    if (auto failure = containers.failure()) return std::move(*failure);
  }
  if (const auto exit = command.exit()) return ending_of(*exit, policy, policy.command.front());

  const bool by_user = interrupt::count() > 0;
  command.signal(by_user ? interrupt::signal_number() : SIGTERM);
  containers.monitor.until([&] { return command.has_ended() || interrupt::count() > (by_user ? 1 : 0); },
                           Clock::now() + kGrace);
  if (by_user) return interrupted();
  // It may have ended by itself before the signal came.
  const auto exit = command.exit();
  return ending_of(exit && !exit->was_signaled ? *exit : link::ExitReport{link::ExitReport::Kind::kTimedOut},
                   policy, policy.command.front());
}

// Kills what is left in the sandbox, and waits for the rest of its streams and files.
void drain(RunContainers& containers, Summary& summary) {
  link::Client& client = containers.workload.sandbox.link();
  Console& console = containers.workload.console();
  client.finish();
  // After a natural end, a slow reader such as a pager gets all the output, however long that takes.
  const Deadline reader_deadline = summary.ending.is_workloads_own() ? kNever : Clock::now() + 1s;
  const auto done = [&] { return (client.finished() || client.lost()) && console.flushed(); };
  for (Deadline heard = Clock::now(); !containers.monitor.until(done, Clock::now() + 100ms);) {
    if (summary.ending.is_workloads_own() && interrupt::count() > 0) {
      summary.ending = interrupted();
      console.stop_waiting_for_reader();
    }
    if (Clock::now() >= reader_deadline) console.stop_waiting_for_reader();
    heard = console.flushed() ? std::max(heard, client.last_activity()) : Clock::now();
    if (Clock::now() - heard > kReplyTimeout) return;
  }
}

void record_output(RunContainers& containers, Bytes limit, Summary& summary) {
  const auto report = containers.workload.sandbox.link().finished();
  summary.output = report.value_or(link::OutputReport());
  Json skipped = Json::array();
  for (const auto& [path, reason] : summary.output.skipped)
    skipped.push_back({{"path", path}, {"reason", reason}});
  containers.recorder.journal("exec_end", {{"duration_ms", summary.duration.value_or(0ms).count()},
                                           {"output_complete", report.has_value()},
                                           {"output_skipped", skipped},
                                           {"output_skipped_count", summary.output.skipped_count}});
  if (!report) {
    containers.workload.sandbox.abandon();
    containers.monitor.fail(
        {Outcome::kSandboxLost, record::kOwnFailure, "the sandbox went before its output was collected"});
  } else if (report->over_limit) {
    containers.monitor.fail({Outcome::kLimitExceeded, record::kOwnFailure,
                             "the output's files add up to more than " + format_size(limit),
                             "raise `output` under [limits]; sparse files and hard links count in full"});
  }
}

void publish_ports(RunContainers& containers, const Options& options) {
  RunRecorder& recorder = containers.recorder;
  for (const auto& [host_port, port] : options.published->list()) {
    recorder.journal("publish", {{"host_port", host_port}, {"port", port}});
    log::status("port {} of the sandbox is at http://localhost:{}", port, host_port);
  }
  if (!options.named && options.published->list().empty()) return;
  options.published->start(
      containers.workload.sandbox.connections, [&recorder](const runtime::Relays::Report& each) {
        recorder.journal("published_connection",
                         {{"port", each.port}, {"bytes_sent", each.sent}, {"bytes_received", each.received}});
      });
}

void explain_failure(RunContainers& containers, const policy::Policy& policy, Ending& ending) {
  const auto exit = containers.workload.execution().exit();
  if (!exit || ending.exit_code == 0 ||
      (ending.outcome != Outcome::kExited && ending.outcome != Outcome::kSignaled))
    return;
  ending.hint = hint_for_failure({*exit, last_output_in(containers.recorder.record().directory()),
                                  containers.workload.sandbox.router.unused_names()},
                                 policy);
}

void run_to_end(RunContainers& containers, const policy::Policy& policy, const Options& options,
                const Preparation& ready, const WorkspaceInputs& inputs, Summary& summary) {
  const spec::Limits& limits = policy.confinement.limits;
  Timings& timings = *options.timings;
  containers.start(options.demo ? std::optional(start_demo(containers)) : std::nullopt);
  WorkspaceTransfer transfer(containers, policy, inputs);
  std::optional<NamedRun> named;
  if (options.named)
    named.emplace(containers, policy, options, ready).prepare(inputs);
  else
    transfer.copy_in();
  if (policy.keeps_home()) timings.ended("copy the workspace and home in");
  set_up(containers, policy, ready.workload);
  if (!policy.spec.setup.empty()) timings.ended("the setup");
  publish_ports(containers, options);

  const Deadline started = Clock::now();
  start_workload(containers, policy, ready.workload.environment, options, summary);
  if (named && containers.workload.execution().started()) named->open();
  timings.ended("check the containment");
  summary.ending = supervise(containers, policy, started + limits.timeout);
  summary.duration = std::chrono::duration_cast<Milliseconds>(Clock::now() - started);
  timings.ended("the workload");

  if (named) named->close();
  drain(containers, summary);
  containers.workload.console().close();
  record_output(containers, limits.output, summary);
  explain_failure(containers, policy, summary.ending);
  const auto exit = containers.workload.execution().exit();
  if (!containers.workload.sandbox.link().finished() || !exit ||
      exit->kind == link::ExitReport::Kind::kNotContained)
    return;
  if (named)
    named->collect(summary);
  else
    transfer.copy_out(summary);
  timings.ended("collect the output and changes");
}

}  // namespace

int run_workload(const policy::Policy& policy, const Options& options, const WorkspaceInputs& inputs) {
  if (policy.command.empty()) {
    throw Error("", policy.spec.file, "it has no command to run",
                "add `command = [...]` under [workload], or give one after `--`; the bundled agent needs "
                "the capabilities mcp_client and openai_agents, and no source");
  }
  Environment host = engine::with_mirror_settings(policy.spec, host_environment());
  if (options.demo || policy.replays) host = policy::with_made_up_secrets(policy, std::move(host));
  // A made-up value is enough for a missing secret, because secrets are masked before requests are compared.
  for (const std::string& name : policy.replays ? policy::secret_variables(policy) : Strings())
    host.emplace(name, "made-up-" + random_hex(8));
  const Preparation ready = prepare(policy, options, host);
  return with_run_record(policy, options, ready, {.demo = options.demo, .replays = policy.replays},
                         [&](RunContainers& containers, Summary& summary) {
                           run_to_end(containers, policy, options, ready, inputs, summary);
                         });
}

}  // namespace mcpsidecar::run
