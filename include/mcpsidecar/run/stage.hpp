#pragma once

#include <functional>

#include "mcpsidecar/run/options.hpp"
#include "mcpsidecar/run/services.hpp"
#include "mcpsidecar/run/summary.hpp"
#include "mcpsidecar/run/workload.hpp"

namespace mcpsidecar::run {

// What is settled before anything starts.
struct Preparation {
  // The workload's.
  Environment environment;
  std::optional<sandbox::SourceTree> source;
  engine::Images images;
  policy::Layers waived;
};

// The containers of one run, from their start to their end.
class Stage {
 public:
  Stage(const policy::Policy& run_policy, const Options& run_options, const Preparation& prepared,
        engine::Scope& scope, record::RunRecord& record);

  // Returns once every helper serves, and the workload's sandbox has its files.
  void start(const OuterSide& outer);
  // Waits for a step of the start, and throws if the start has failed or stalled.
  void await(const std::function<bool()>& done);
  // Why the run can't go on, if a container has gone or the record can't be kept.
  [[nodiscard]] std::optional<record::Ending> trouble() const;
  // Adds one container's check to the journal and containment.json.
  void record_check(const std::string& role, const link::CheckReport& report);
  void tear_down(Summary& summary);

  [[nodiscard]] sandbox::Sandbox& sandbox() const { return workload.container.sandbox(); }

  const policy::Policy& policy;
  const Options& options;
  const Preparation& ready;
  Watch watch;
  Site site;
  Workload workload;
  Services services;

 private:
  Json checks_ = Json::object();
};

record::Ending interrupted();

}  // namespace mcpsidecar::run
