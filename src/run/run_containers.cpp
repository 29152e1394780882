#include "mcpsidecar/run/run_containers.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "mcpsidecar/base/interrupt.hpp"
#include "mcpsidecar/base/log.hpp"
#include "mcpsidecar/record/events.hpp"
#include "mcpsidecar/record/stored_run.hpp"
#include "mcpsidecar/report/suggest.hpp"
#include "mcpsidecar/runtime/home.hpp"

namespace mcpsidecar::run {
namespace {

using record::Outcome;

record::Ending loss_of(const runtime::Helper& helper) {
  return {Outcome::kSandboxLost, record::kOwnFailure,
          fmt::format("{} stopped: {}", helper.title(), helper.failure("").cause())};
}

// Tells the user at once of a refusal, of a port of the host that is closed, and of what a supervisor
// reports.
void announce(RunRecorder& recorder, std::string_view event, const Json& fields, bool replays,
              const NamedOptions* named) {
  if (event == record::kRefusedLookup || (event == record::kEgress && member(fields, "allowed") == false)) {
    const std::string host = text_member(fields, "host");
    const std::string entry = report::allowing_entry(fields);
    std::string remedy = fmt::format("after the run, `mcpsidecar runs suggest {}` shows what to add",
                                     record::run_argument(recorder.record().directory()));
    if (named != nullptr && !entry.empty())
      remedy = fmt::format("`mcpsidecar allow {} {}` opens it", named->store->name(), entry);
    recorder.print_once(host, replays
                                  ? fmt::format("refused {}: a replay has no egress", text_prefix(host, 253))
                                  : report::explain_refusal(fields, remedy));
    if (named != nullptr)
      recorder.guard(
          [&] { named->store->note_refusal(entry.empty() ? report::refused_target(fields) : entry); });
  } else if (event == record::kMemoryKill) {
    const std::string kill = record::describe_memory_kill(fields);
    recorder.print_once(
        kill, fmt::format("the memory limit of {} was passed, so the largest process was killed: {}",
                          format_size(fields["limit_bytes"]), kill));
  } else if (event == record::kSandboxWarning) {
    const std::string warning = fmt::format("warning: in the sandbox {}, {}", text_member(fields, "client"),
                                            text_member(fields, "warning"));
    recorder.print_once(warning, warning);
  } else if (event == "host_connection" && fields.contains("error")) {
    const std::string port = "port " + to_text(fields["port"]);
    recorder.print_once(
        port, fmt::format("{} of this machine can't be reached: {}", port, text_member(fields, "error")));
  }
}

}  // namespace

record::Ending interrupted() {
  const int number = interrupt::signal_number();
  return {Outcome::kInterrupted, 128 + number, "mcpsidecar got " + signal_name(number)};
}

RunContainers::RunContainers(const policy::Policy& policy, const Options& options, const Preparation& ready,
                             engine::Scope& scope, record::RunRecord& record)
    : recorder(record, monitor, policy.confinement.limits.logs, policy.spec.waived()),
      context{monitor,
              recorder,
              ready.images,
              {.scope = scope,
               .binary_volume = ready.images.binary_volume,
               .waived = ready.waived,
               .profile_folder = record.directory(),
               .record =
                   [this](std::string_view event, Json fields) {
                     if (event == record::kEgress && is_expected(fields))
                       fields["expected"] = true;
                     else
                       announce(recorder, event, fields, policy_.replays, options_.named.get());
                     recorder.journal(event, std::move(fields));
                   },
               .changed = [this] { monitor.notify(); }}},
      workload(context, policy),
      services(context, policy, ready, options),
      policy_(policy),
      options_(options),
      ready_(ready) {}

bool RunContainers::is_expected(const Json& request) {
  const auto& agent = policy_.spec.agent;
  const std::string host = text_member(request, "host");
  if (!agent || !options_.terminal || member(request, "allowed") == true ||
      member(request, "client") != "workload" || std::ranges::count(agent->preset.startup_hosts, host) == 0)
    return false;
  const std::scoped_lock lock(mutex_);
  return tried_at_startup_.insert(host).second;
}

engine::Network RunContainers::create_network(std::string_view role, engine::HostAddress host) const {
  return options_.engine->create_network(context.sandboxes.scope, role, options_.subnet_range, host);
}

void RunContainers::start(std::optional<runtime::OuterNetwork> outer) {
  if (!outer) outer = policy_.egress ? runtime::outer_network(options_) : runtime::OuterNetwork();
  workload.sandbox.spec.keep = options_.keep_container;
  workload.sandbox.spec.runtime = options_.container_runtime;
  workload.sandbox.spec.binds = ready_.workload.binds;
  services.connect(*outer, workload.sandbox);
  if (policy_.has_internal_network()) options_.timings->ended("create the network");
  interrupt::throw_if_pending();
  if (policy_.has_sessions) services.offer_sessions(options_);
  services.start_proxy();
  if (policy_.has_workload) workload.start_container();
  services.start();
  const auto send_files = [&](runtime::Sandbox& into, const policy::Policy& its_policy,
                              const SandboxInputs& inputs, const std::string& more_trusted = "") {
    runtime::prepare_home(into.link(), its_policy, into.spec.image);
    upload_inputs(into.link(), its_policy, inputs, outer->ca_bundle_pem + more_trusted,
                  [&] { await([&] { return into.link().backlog() < 4 * link::kWindow; }); });
  };
  for (const policy::Policy& server : policy_.servers)
    send_files(services.servers().at(server.spec.name)->sandbox(), server,
               ready_.servers.at(server.spec.name));
  if (policy_.has_workload)
    send_files(workload.sandbox, policy_, ready_.workload, services.interception_ca());

  await([this] { return services.ready_for_sidecar(); });
  services.configure_sidecar();
  await(
      [this] { return (!policy_.has_workload || workload.sandbox.link().connected()) && services.ready(); });
  for (const auto& [role, report] : services.checks()) recorder.record_check(role, report);
  options_.timings->ended("start the containers");
}

void RunContainers::await(const std::function<bool()>& done) {
  // The timeout counts from the last activity, because a busy engine is slow but still makes progress.
  const auto deadline = [this] {
    return std::max(policy_.has_workload ? workload.sandbox.link().last_activity() : Deadline(),
                    services.last_activity()) +
           engine::step_timeout();
  };
  const auto broken = [this] {
    return interrupt::count() > 0 || workload.sandbox.lost() || services.failed() != nullptr ||
           services.refusal();
  };
  while (!monitor.until([&] { return broken() || done(); }, deadline())) {
    if (Clock::now() < deadline()) continue;
    throw Error("start", "the sandbox", "nothing happened for " + format_duration(engine::step_timeout()),
                "see whether `docker run` works on this machine");
  }
  interrupt::throw_if_pending();
  if (const auto refusal = services.refusal()) throw Error(*refusal);
  if (const auto cause = workload.sandbox.lost())
    throw Error("start", "the workload's container", *cause,
                contains(*cause, "rlimit")
                    ? "the engine's own limit on open files is lower: reduce `open_files` under [limits]"
                    : "--verbose shows the Docker commands");
  if (const runtime::Helper* helper = services.failed()) {
    // Stop the helpers first, because the failed one's last output may not have arrived yet.
    services.stop();
    for (const auto& [role, report] : services.checks()) recorder.record_check(role, report);
    throw helper->failure("start");
  }
}

std::optional<record::Ending> RunContainers::failure() const {
  if (const runtime::Helper* helper = services.failed()) return loss_of(*helper);
  if (const auto cause = workload.sandbox.lost())
    return record::Ending{Outcome::kSandboxLost, record::kOwnFailure, *cause};
  return monitor.failure();
}

// The containers shut down concurrently.
void RunContainers::tear_down(Summary& summary) {
  workload.sandbox.close();
  options_.published->stop();
  services.stop();
  // A helper may have died so shortly before the workload's exit that its failure hasn't been noticed yet.
  if (const runtime::Helper* helper = services.failed()) monitor.fail(loss_of(*helper));
  services.close();
  if (policy_.egress) options_.timings->ended("stop the sidecar and Squid");
  workload.sandbox.remove();
  if (named::Attachment* attachment = workload.started() ? workload.console().attachment() : nullptr)
    attachment->dismiss({{"exit_code", summary.ending.exit_code.value_or(record::kOwnFailure)}});
  summary.output_files = workload.output_files();
  if (options_.keep_container && workload.sandbox.started() && workload.sandbox.link().connected())
    summary.kept_container = workload.sandbox.spec.name;
  recorder.guard([this] { services.end(); });
  options_.timings->ended("remove the containers");
}

}  // namespace mcpsidecar::run
