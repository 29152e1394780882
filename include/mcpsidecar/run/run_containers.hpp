#pragma once

#include <functional>
#include <mutex>
#include <set>

#include "mcpsidecar/run/options.hpp"
#include "mcpsidecar/run/preparation.hpp"
#include "mcpsidecar/run/services.hpp"
#include "mcpsidecar/run/summary.hpp"
#include "mcpsidecar/run/workload.hpp"

namespace mcpsidecar::run {

// The containers of one run, from their start to their end.
class RunContainers {
 public:
  // The first three arguments must outlive this object.
  RunContainers(const policy::Policy& policy, const Options& options, const Preparation& ready,
                engine::Scope& scope, record::RunRecord& record);

  // Returns once every helper is ready and the workload's sandbox has its files. `outer` is the network
  // through which Squid connects out; by default, the one that the options name.
  void start(std::optional<runtime::OuterNetwork> outer = {});
  // Waits during startup until `done` returns true. Throws if startup fails or stalls, or a signal arrives.
  void await(const std::function<bool()>& done);
  // Why the run must stop, such as a lost container or a failed write to the record. nullopt if it can go on.
  [[nodiscard]] std::optional<record::Ending> failure() const;
  // Stops and removes the containers, in the order that docs/architecture.md gives.
  void tear_down(Summary& summary);

  // Creates an extra internal network, for the demo's mock servers or the self-test's canaries.
  engine::Network create_network(std::string_view role, engine::HostAddress host) const;

 private:
  // Whether this is the agent's first request to one of its preset's `startup_hosts`, and was blocked.
  bool is_expected(const Json& request);
  // Before the containers, whose threads use them.
  std::mutex mutex_;
  std::set<std::string> tried_at_startup_;

 public:
  RunMonitor monitor;
  RunRecorder recorder;
  const ContainerContext context;
  Workload workload;
  Services services;

 private:
  const policy::Policy& policy_;
  const Options& options_;
  const Preparation& ready_;
};

// The ending of a run that a signal to mcpsidecar has interrupted.
record::Ending interrupted();

}  // namespace mcpsidecar::run
