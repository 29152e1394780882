#include "mcpsidecar/run/run.hpp"

#include <fmt/format.h>

#include <csignal>
#include <cstring>

#include "mcpsidecar/base/hash.hpp"
#include "mcpsidecar/base/interrupt.hpp"
#include "mcpsidecar/base/log.hpp"
#include "mcpsidecar/base/self.hpp"
#include "mcpsidecar/policy/describe.hpp"
#include "mcpsidecar/policy/layout.hpp"
#include "mcpsidecar/run/lease.hpp"
#include "mcpsidecar/run/services.hpp"
#include "mcpsidecar/run/summary.hpp"
#include "mcpsidecar/run/workload.hpp"

namespace mcpsidecar::run {
namespace {

using namespace std::chrono_literals;
using record::Ending;
using record::Outcome;

// Measured from the last sign of life, since a busy engine starts containers slowly but surely.
constexpr auto kStartPatience = 120s;
constexpr auto kAnswerPatience = 10s;
// Between the signal that asks the workload to end, and SIGKILL.
constexpr auto kGrace = 2s;

// What is settled before anything starts.
struct Preparation {
  Environment environment;
  std::optional<sandbox::SourceTree> source;
  engine::Images images;
};

Preparation prepare(const policy::Policy& policy, const Options& options) {
  if (policy.command.empty()) {
    throw Error("", policy.spec.file, "it has no command to run",
                "add `command = [...]` under [workload], or give one after `--`; the bundled agent needs "
                "the capabilities mcp_client and openai_agents, and no source");
  }
  Environment host = host_environment();
  for (const auto& grant : policy.host_variables) {
    if (options.demo && grant.value.is_api_key) host[grant.value.name] = "demo-placeholder";
  }
  Preparation ready{policy::workload_environment(policy, host)};
  if (const fs::path& source = policy.spec.source.value; !source.empty()) {
    ready.source.emplace(source, fs::weakly_canonical(fs::absolute(options.base_directory / "runs")),
                         policy.confinement.folder(policy::layout::kSourceRoot));
  }
  ready.images = engine::prepare_images(policy.image, policy.egress.has_value(),
                                        {options.ca_bundle_pem, options.build_network});
  return ready;
}

Json first_metadata(const policy::Policy& policy, const engine::Images& images, const engine::Scope& scope) {
  const auto name_if = [&](bool present, const char* role) {
    return present ? Json(scope.name_for(role)) : Json();
  };
  return {{"timestamp_utc", utc_timestamp()},
          {"mcpsidecar_version", version()},
          {"image_name", images.workload.name},
          {"image_id", images.workload.id},
          {"profile_name", name_of(policy.spec.profile.value)},
          {"container_name", scope.name_for("workload")},
          {"network_name", name_if(policy.egress.has_value(), "network")},
          {"gateway_container_name", name_if(policy.egress.has_value(), "gateway")},
          {"mcp_sidecar_container_name", name_if(policy.catalogue.has_value(), "mcp-sidecar")},
          {"command", policy.command}};
}

Ending interrupted() {
  const int number = interrupt::signal_number();
  return {Outcome::kInterrupted, 128 + number, fmt::format("mcpsidecar got SIG{}", ::sigabbrev_np(number))};
}

class Run {
 public:
  Run(const policy::Policy& policy, const Options& options, const Preparation& ready, engine::Scope& scope,
      record::RunRecord& record)
      : policy_(policy),
        options_(options),
        ready_(ready),
        watch_(record, policy.confinement.limits.logs),
        site_{watch_, scope, ready.images},
        workload_(site_, policy) {
    if (policy.egress) services_.emplace(site_, policy, options);
  }

  Summary perform() {
    try {
      start_containers();
      wait_until_ready();
      release_workload();
      summary_.ending = supervise();
      collect_output();
    } catch (const interrupt::Interrupted&) {
      summary_.ending = interrupted();
    } catch (const std::exception& error) {
      summary_.ending = {workload_.released() ? Outcome::kSandboxLost : Outcome::kSetupFailed,
                         record::kOwnFailure, error.what(), hint_of(error)};
    }
    tear_down();
    // A record that is not whole must not pass for a success.
    const auto failure = watch_.failure();
    if (failure &&
        (summary_.ending.outcome == Outcome::kExited || summary_.ending.outcome == Outcome::kSignaled))
      summary_.ending = *failure;
    return summary_;
  }

 private:
  [[nodiscard]] sandbox::Sandbox& sandbox() const { return workload_.container.sandbox(); }

  void start_containers() {
    workload_.container.spec.keep = options_.keep_container;
    if (services_) services_->create_network(workload_.container.spec);
    interrupt::throw_if_pending();
    workload_.start();
    if (services_) services_->start();
    workload_.upload(ready_.source ? &*ready_.source : nullptr, services_ ? services_->ca_bundle() : "",
                     [this] { await([this] { return sandbox().backlog() < 4 * link::kWindow; }); });
  }

  // Waits for a step of the start, and throws if the start has failed or stalled.
  void await(const std::function<bool()>& done) {
    const auto patience_ends = [this] {
      return std::max(sandbox().last_activity(), services_ ? services_->last_activity() : Deadline()) +
             kStartPatience;
    };
    const auto broken = [this] {
      return interrupt::count() > 0 || sandbox().lost() || (services_ && services_->failure());
    };
    while (!watch_.until([&] { return broken() || done(); }, patience_ends())) {
      if (Clock::now() < patience_ends()) continue;
      throw Error("start", "the sandbox", "nothing happened for " + format_duration(kStartPatience),
                  "see whether `docker run` works on this machine");
    }
    interrupt::throw_if_pending();
    if (const auto cause = sandbox().lost())
      throw Error("start", "the workload's container", *cause, "--verbose shows the Docker commands");
    if (services_ && services_->failure()) {
      // Its last words may still be on the way.
      services_->stop();
      const auto [helper, cause] = services_->failure().value_or(std::pair("a helper", "it stopped"));
      throw Error(
          "start", helper, cause,
          "its whole log is in the record; `mcpsidecar clean --images` makes the next run rebuild it");
    }
  }

  void wait_until_ready() {
    await([this] { return sandbox().connected() && (!services_ || services_->ready()); });
    log::debug("every container is ready");
  }

  void release_workload() {
    if (!watch_.journal("exec_start", {{"command", policy_.command}}))
      throw Error("start", "the workload", "the journal can't be written");
    started_ = Clock::now();
    workload_.release(ready_.environment);
  }

  // The host owns the deadline, so a stuck sandbox can't outlast it.
  Ending supervise() {
    const Milliseconds timeout = policy_.confinement.limits.timeout;
    watch_.until(
        [this] {
          return workload_.exit() || sandbox().lost() || interrupt::count() > 0 || watch_.failure() ||
                 (services_ && services_->failure());
        },
        started_ + timeout);
    summary_.duration = std::chrono::duration_cast<Milliseconds>(Clock::now() - started_);
    if (const auto helper = services_ ? services_->failure() : std::nullopt) {
      return {Outcome::kSandboxLost, record::kOwnFailure,
              fmt::format("{} stopped: {}", helper->first, helper->second)};
    }
    if (const auto exit = workload_.exit()) return ending_of(*exit, policy_);
    if (const auto cause = sandbox().lost()) return {Outcome::kSandboxLost, record::kOwnFailure, *cause};
    if (auto failure = watch_.failure()) return std::move(*failure);

    const bool by_user = interrupt::count() > 0;
    workload_.signal(by_user ? interrupt::signal_number() : SIGTERM);
    watch_.until(
        [&] { return workload_.exit() || sandbox().lost() || interrupt::count() > (by_user ? 1 : 0); },
        Clock::now() + kGrace);
    if (by_user) return interrupted();
    return {Outcome::kTimeout, 124, "the limit is " + format_duration(timeout),
            "raise `timeout` under [limits]"};
  }

  // Kills what is left in the sandbox, and takes the rest of its streams and files.
  void collect_output() {
    sandbox().finish();
    Console& console = workload_.console();
    const auto done = [this] { return sandbox().finished() || sandbox().lost(); };
    // After a natural end, a slow reader such as a pager gets all the output, however long that takes.
    const bool natural =
        summary_.ending.outcome == Outcome::kExited || summary_.ending.outcome == Outcome::kSignaled;
    const int signals = interrupt::count();
    const Deadline reader_deadline = natural ? kNever : Clock::now() + 1s;
    for (Deadline heard = Clock::now();
         !watch_.until([&] { return done() && console.flushed(); }, Clock::now() + 100ms);) {
      if (Clock::now() >= reader_deadline || interrupt::count() > signals) console.stop_waiting_for_reader();
      heard = console.flushed() ? std::max(heard, sandbox().last_activity()) : Clock::now();
      if (Clock::now() - heard > kAnswerPatience) break;
    }

    const auto report = sandbox().finished();
    summary_.output = report.value_or(link::OutputReport());
    Json skipped = Json::array();
    for (const auto& [path, reason] : summary_.output.skipped)
      skipped.push_back({{"path", path}, {"reason", reason}});
    watch_.journal("exec_end", {{"duration_ms", summary_.duration.value_or(0ms).count()},
                                {"output_complete", report.has_value()},
                                {"output_skipped", skipped},
                                {"output_skipped_count", summary_.output.skipped_count}});
    if (!report) {
      workload_.container.abandon();
      watch_.fail(
          {Outcome::kSandboxLost, record::kOwnFailure, "the sandbox went before its output was collected"});
    } else if (report->over_limit) {
      watch_.fail({Outcome::kLimitExceeded, record::kOwnFailure,
                   "the output's files add up to more than " + format_size(policy_.confinement.limits.output),
                   "raise `output` under [limits]; sparse files and hard links count in full"});
    }
  }

  // The containers end side by side.
  void tear_down() {
    workload_.container.hang_up();
    if (services_) services_->stop();
    if (services_) services_->hang_up();
    workload_.container.end();
    summary_.output_files = workload_.output_files();
    if (options_.keep_container && workload_.container.started() && sandbox().connected())
      summary_.kept_container = workload_.container.spec.name;
    if (services_) watch_.guard([this] { services_->end(); });
  }

  const policy::Policy& policy_;
  const Options& options_;
  const Preparation& ready_;
  Watch watch_;
  Site site_;
  Workload workload_;
  std::optional<Services> services_;
  Deadline started_;
  Summary summary_;
};

// Returns false, having said why, if `step` throws.
bool attempt(const std::function<void()>& step) {
  try {
    step();
    return true;
  } catch (const std::exception& error) {
    log::report(error);
    return false;
  }
}

}  // namespace

int perform(const policy::Policy& policy, const Options& options) {
  const Preparation ready = prepare(policy, options);
  attempt(sweep_dead_runs);
  interrupt::throw_if_pending();

  const std::string run_id = random_hex(6);
  const fs::path directory = record::create_run_directory(options.base_directory);
  Lease lease(run_id, directory);
  engine::Scope scope(run_id);
  record::RunRecord record(directory, first_metadata(policy, ready.images, scope));
  Summary summary;
  try {
    record.journal().append("run_start", {{"run_id", run_id}, {"demo", options.demo}});
    write_files(directory, policy::generated_files(policy));
    summary = Run(policy, options, ready, scope, record).perform();
  } catch (const Error& error) {
    summary.ending = {Outcome::kSetupFailed, record::kOwnFailure, error.what(), error.hint()};
  }
  summary.demo = options.demo;
  if (summary.ending.outcome == Outcome::kSetupFailed) summary.duration.reset();

  const bool recorded = attempt([&] { record.finish(summary.ending); });
  // The lease stays if anything else does, so that the next command tries again.
  if (attempt([&] { scope.release(); })) lease.release();
  print_summary(summary, record);
  return recorded ? summary.ending.exit_code.value_or(record::kOwnFailure) : record::kOwnFailure;
}

}  // namespace mcpsidecar::run
