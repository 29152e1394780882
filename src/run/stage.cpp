#include "mcpsidecar/run/stage.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cstring>

#include "mcpsidecar/base/interrupt.hpp"
#include "mcpsidecar/base/log.hpp"

namespace mcpsidecar::run {
namespace {

using record::Outcome;

// Measured from the last sign of life, since a busy engine starts containers slowly but surely.
constexpr std::chrono::seconds kStartPatience(120);

}  // namespace

record::Ending interrupted() {
  const int number = interrupt::signal_number();
  return {Outcome::kInterrupted, 128 + number, fmt::format("mcpsidecar got SIG{}", ::sigabbrev_np(number))};
}

Stage::Stage(const policy::Policy& run_policy, const Options& run_options, const Preparation& prepared,
             engine::Scope& scope, record::RunRecord& record)
    : policy(run_policy),
      options(run_options),
      ready(prepared),
      watch(record, policy.confinement.limits.logs),
      site{watch, scope, ready.images, ready.waived},
      workload(site, policy),
      services(site, policy, options.subnet_range) {}

void Stage::start(const OuterSide& outer) {
  workload.container.spec.keep = options.keep_container;
  services.create_network(outer, workload.container.spec);
  interrupt::throw_if_pending();
  workload.start();
  services.start();
  workload.upload(ready.source ? &*ready.source : nullptr, outer.ca_bundle_pem,
                  [this] { await([this] { return sandbox().backlog() < 4 * link::kWindow; }); });
  await([this] { return sandbox().connected() && services.ready(); });
  for (const auto& [role, report] : services.checks()) record_check(role, report);
  log::debug("every container is ready");
}

void Stage::await(const std::function<bool()>& done) {
  const auto patience_ends = [this] {
    return std::max(sandbox().last_activity(), services.last_activity()) + kStartPatience;
  };
  const auto broken = [this] {
    return interrupt::count() > 0 || sandbox().lost() || services.failed() != nullptr;
  };
  while (!watch.until([&] { return broken() || done(); }, patience_ends())) {
    if (Clock::now() < patience_ends()) continue;
    throw Error("start", "the sandbox", "nothing happened for " + format_duration(kStartPatience),
                "see whether `docker run` works on this machine");
  }
  interrupt::throw_if_pending();
  if (const auto cause = sandbox().lost())
    throw Error("start", "the workload's container", *cause,
                contains(*cause, "rlimit")
                    ? "the engine's own limit on open files is lower: reduce `open_files` under [limits]"
                    : "--verbose shows the Docker commands");
  if (const Helper* helper = services.failed()) {
    // Its last words may still be on the way.
    services.stop();
    for (const auto& [role, report] : services.checks()) record_check(role, report);
    throw helper->failure("start");
  }
}

std::optional<record::Ending> Stage::trouble() const {
  if (const Helper* helper = services.failed()) {
    return record::Ending{Outcome::kSandboxLost, record::kOwnFailure,
                          fmt::format("{} stopped: {}", helper->title(), helper->failure("").cause())};
  }
  if (const auto cause = sandbox().lost())
    return record::Ending{Outcome::kSandboxLost, record::kOwnFailure, *cause};
  return watch.failure();
}

void Stage::record_check(const std::string& role, const link::CheckReport& report) {
  Json entry{{"duration_us", report.microseconds}, {"layers", Json::array()}};
  for (const auto& [layer, in_force, evidence] : report.checks) {
    const bool waived =
        std::ranges::count(policy.spec.waived_layers, layer, &policy::Stated<policy::Layer>::value) != 0;
    entry["layers"].push_back({{"layer", policy::info_of(layer).name},
                               {"in_force", in_force},
                               {"waived", waived},
                               {"evidence", evidence}});
  }
  checks_[role] = entry;
  entry["container"] = role;
  watch.journal("containment_check", std::move(entry));
  watch.guard([this] { watch.record().write("containment.json", to_document(checks_)); });
}

// The containers end side by side.
void Stage::tear_down(Summary& summary) {
  workload.container.hang_up();
  services.stop();
  services.hang_up();
  workload.container.end();
  summary.output_files = workload.output_files();
  if (options.keep_container && workload.container.started() && sandbox().connected())
    summary.kept_container = workload.container.spec.name;
  watch.guard([this] { services.end(); });
}

}  // namespace mcpsidecar::run
