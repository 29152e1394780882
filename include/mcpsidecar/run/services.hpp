#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "mcpsidecar/engine/network.hpp"
#include "mcpsidecar/policy/policy.hpp"
#include "mcpsidecar/policy/squid.hpp"
#include "mcpsidecar/run/helper.hpp"
#include "mcpsidecar/run/options.hpp"

namespace mcpsidecar::run {

// All that a run with `network` has beside its workload: the internal network, Squid and the sidecar.
class Services {
 public:
  Services(const Site& site, const policy::Policy& policy, const Options& options);

  // Makes the network, and sets `workload` to join it. Squid's container is created meanwhile.
  void create_network(engine::ContainerSpec& workload);
  // Starts the helpers side by side, and doesn't wait for them.
  void start();

  [[nodiscard]] bool ready() const;
  // The first helper that no longer serves, and why.
  [[nodiscard]] std::optional<std::pair<std::string, std::string>> failure() const;
  [[nodiscard]] Deadline last_activity() const;
  // The host's, and the demo's own CA.
  [[nodiscard]] const std::string& ca_bundle() const { return ca_bundle_; }

  // Call once the workload's processes are gone. Squid logs a tunnel only when it closes, so its clients stop
  // first.
  void stop();
  void hang_up() const;
  // Waits for the containers to go, and writes their logs.
  void end();

 private:
  void start_demo();
  void start_sidecar();
  void start_squid();
  void on_sidecar_event(std::string_view line);
  void stop_now(Helper& helper) const;

  Site site_;
  const policy::Policy& policy_;
  const Options& options_;
  std::string ca_bundle_;
  std::vector<Cidr> outer_subnets_;
  std::optional<engine::Network> network_;
  policy::Addresses addresses_;

  std::unique_ptr<Helper> demo_;
  std::unique_ptr<Helper> squid_;
  std::unique_ptr<Helper> sidecar_;
  std::vector<Helper*> helpers_;
};

}  // namespace mcpsidecar::run
