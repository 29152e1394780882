#include "mcpsidecar/run/with_run_record.hpp"

#include "mcpsidecar/base/interrupt.hpp"
#include "mcpsidecar/base/log.hpp"
#include "mcpsidecar/base/self.hpp"
#include "mcpsidecar/base/text.hpp"
#include "mcpsidecar/explain/explain.hpp"
#include "mcpsidecar/generate/record_files.hpp"
#include "mcpsidecar/run/lease.hpp"
#include "mcpsidecar/run/verdict.hpp"
#include "mcpsidecar/spec/layout.hpp"

namespace mcpsidecar::run {
namespace {

using record::Outcome;

Json first_metadata(const policy::Policy& policy, const Options& options, const engine::Images& images,
                    const engine::Scope& scope, const fs::path& directory) {
  const fs::path spec = policy.spec.folder() / fs::path(policy.spec.file).filename();
  const auto name_if = [&](bool present, const char* role) {
    return present ? Json(scope.name_for(role)) : Json();
  };
  std::set<std::string> serves;
  if (policy.has_sidecar && policy.catalogue) serves.insert("mcp");
  for (const spec::Api& api : policy.broker.apis) serves.emplace(name_of(api.service));
  if (serves.contains("model") && policy.broker.model.record_actions) serves.insert("actions");
  Json servers = Json::object();
  for (const auto& [name, image] : images.servers)
    servers[name] = {{"container_name", scope.name_for("server-" + name)},
                     {"image_name", image.name},
                     {"image_id", image.id}};
  Json ids = Json::object();
  for (const engine::Image* image : {&images.workload, &images.squid, &images.sidecar}) {
    if (!image->id.empty()) ids[image->name] = image->id;
  }
  for (const auto& [name, image] : images.servers) ids[image.name] = image.id;
  return {{"timestamp_utc", utc_timestamp()},
          {"images", ids},
          {"replays", options.recording ? options.recording->describe() : Json()},
          {"sidecar_serves", serves},
          {"mcp_servers", servers},
          {"mcpsidecar_version", version()},
          {"image_name", images.workload.name},
          {"image_id", images.workload.id},
          {"profile_name", name_of(policy.spec.profile.value)},
          {"runtime", options.container_runtime.empty() ? Json() : Json(options.container_runtime)},
          {"waived_layers", generate::waived_names(policy)},
          {"container_name", scope.name_for("workload")},
          {"network_name", name_if(policy.has_internal_network(), "network")},
          {"gateway_container_name", name_if(policy.egress.has_value(), "gateway")},
          {"mcp_sidecar_container_name", name_if(policy.has_sidecar, "mcp-sidecar")},
          // A project that is copied or moved takes its records along.
          {"spec_file",
           (is_within(directory, policy.spec.folder()) ? spec.lexically_relative(directory) : spec).string()},
          {"spec_is_implied", !fs::exists(policy.spec.file)},
          {"added_by_flags", options.spec_flags},
          {"continues", options.continued.empty() ? Json() : Json(options.continued.filename().string())},
          {"sandbox", options.named ? Json(options.named->store->name()) : Json()},
          {"terminal", options.terminal},
          {"command", policy.command}};
}

void run_job(RunContainers& containers, Timings& timings, Summary& summary, const Job& job) {
  try {
    job(containers, summary);
  } catch (const interrupt::Interrupted&) {
    summary.ending = interrupted();
    timings.ended("until the signal");
  } catch (const std::exception& error) {
    summary.ending = {containers.workload.started() ? Outcome::kSandboxLost : Outcome::kSetupFailed,
                      record::kOwnFailure, error.what(), hint_of(error)};
    timings.ended("until the failure");
  }
  containers.tear_down(summary);
  // A run with an incomplete record must not be reported as a success.
  if (const auto failure = containers.monitor.failure(); failure && summary.ending.is_workloads_own())
    summary.ending = *failure;
}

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

int with_run_record(const policy::Policy& policy, const Options& options, const Preparation& ready,
                    Summary summary, const Job& job) {
  attempt([&] { sweep_dead_runs(*options.engine); });
  interrupt::throw_if_pending();

  const std::string run_id = random_hex(6);
  const fs::path snapshot_of = options.named ? options.named->collects_for : fs::path();
  const fs::path directory = snapshot_of.empty() ? record::create_run_directory(options.base_directory)
                                                 : record::create_snapshot_directory(snapshot_of);
  Lease lease(run_id, directory);
  engine::Scope scope(options.engine, run_id);
  record::RunRecord record(directory, first_metadata(policy, options, ready.images, scope, directory),
                           ready.key, ready.redactor);
  try {
    if (!snapshot_of.empty()) record.update_metadata({{"snapshot_of", snapshot_of.filename().string()}});
    record.journal().append("run_start",
                            {{"run_id", run_id}, {"demo", summary.demo}, {"probes", summary.probes}});
    for (const auto& [name, content] : generate::generated_files(policy)) record.write_log(name, content);
    record.write_log("allowed.json", to_document(explain::statements_of(policy)));
    RunContainers containers(policy, options, ready, scope, record);
    options.timings->ended("sweep, and open the record");
    run_job(containers, *options.timings, summary, job);
    containers.services.replay_store().finish(summary);
  } catch (const Error& error) {
    summary.ending = {Outcome::kSetupFailed, record::kOwnFailure, error.what(), error.hint()};
  }
  if (summary.ending.outcome == Outcome::kSetupFailed) summary.duration.reset();
  summary.waived = generate::waived_names(policy);

  const bool recorded = attempt([&] {
    apply_fail_on(options.fail_on, record, summary);
    Json more = Json::object();
    if (summary.duration) more["duration_ms"] = summary.duration->count();
    if (!summary.failed_on.empty()) more["failed_on"] = summary.failed_on;
    record.finish(summary.ending, more);
  });
  options.timings->ended("sign the record");
  // Keep the lease if a container or network remains or the record is unfinished, so that the next command
  // retries the cleanup.
  if (attempt([&] { scope.remove_all(); }) && recorded) lease.release();
  if (policy.has_internal_network()) options.timings->ended("remove the network");
  if (options.shows_timings) summary.timings = options.timings->lines();
  if (snapshot_of.empty() || summary.ending.exit_code != 0) print_summary(summary, record);
  return recorded ? summary.ending.exit_code.value_or(record::kOwnFailure) : record::kOwnFailure;
}

}  // namespace mcpsidecar::run
