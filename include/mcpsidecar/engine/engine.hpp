#pragma once

#include <memory>
#include <set>
#include <stop_token>

#include "mcpsidecar/engine/build.hpp"
#include "mcpsidecar/engine/container.hpp"
#include "mcpsidecar/engine/network.hpp"

namespace mcpsidecar::engine {

class Scope;

// How long an engine may take over a call that builds and pulls nothing, or be silent while a container
// starts or ends. MCPSIDECAR_DOCKER_TIMEOUT sets it.
Milliseconds step_timeout();

// The values of `serve --engine`.
const Strings& engine_names();

// One sandbox's container or pod, as its engine handles it.
class Placement {
 public:
  virtual ~Placement() = default;

  // The command, such as `docker run`, whose stdin and stdout are the link to the supervisor.
  [[nodiscard]] virtual Strings link_command() const = 0;
  // Adds a network, before the link command starts. The container's spec must have `has_more_networks`.
  virtual void connect(const Network& network, const std::string& address) = 0;
  // The engine's commands that have set the container up so far.
  [[nodiscard]] virtual std::vector<CommandResult> commands() const { return {}; }
  // The DNS servers that the engine says the running container uses. Empty means the host's.
  [[nodiscard]] virtual Strings resolvers() const { return {}; }

  // Explains why the link closed. `errors` is the end of the link command's stderr, and `when` is the time at
  // which it closed. May wait briefly for the engine to report a cause.
  virtual std::string why_lost(const std::string& errors, Deadline /*when*/) { return errors; }
  // How long the link command may take to exit once its stdin is closed. `connected` says whether the
  // supervisor ever answered.
  [[nodiscard]] virtual Milliseconds exit_timeout(bool connected) const = 0;
  // Removes the container. Call once the link command has ended; `exit_code` is nullopt if it was killed.
  // Whatever this can't remove is left to the Scope, or to a later sweep of dead runs.
  virtual void remove(std::optional<int> exit_code) = 0;
};

// How many objects a sweep has removed.
struct Removed {
  size_t containers = 0;
  size_t networks = 0;
};

// Where sandboxes run: Docker or Kubernetes. Safe to share between threads.
class Engine {
 public:
  virtual ~Engine() = default;

  // Pulls or builds the policy's images that are missing.
  virtual Images prepare(const policy::Policy& policy) = 0;
  // Builds a user's Dockerfile, unless its image is up to date.
  virtual void build_base(const UserBuild& build) {
    throw Error("build", build.dockerfile.string(), "this engine builds no images");
  }
  // Prepares a container or pod, and returns once its link command may be started. Fills in what the engine
  // learns of `spec.image`.
  virtual std::unique_ptr<Placement> place(ContainerSpec& spec, Scope& scope,
                                           const std::stop_token& stop) = 0;

  // Creates a small internal network, with no route out, in `range` or one of the default ranges.
  virtual Network create_network(Scope& scope, std::string_view role, const std::optional<Cidr>& range,
                                 HostAddress host) = 0;
  // The subnets of a network that the user named. Throws if it doesn't exist, or if Squid couldn't join it.
  virtual std::vector<Cidr> subnets_of(const std::string& network) = 0;

  // These remove by force, with no help from a supervisor. They throw if an object stays.
  virtual void remove_containers(const std::set<std::string>& names) = 0;
  virtual void remove_networks(const std::set<std::string>& names) = 0;
  // Removes every object that has this run's label.
  virtual Removed remove_run(const std::string& run_id) = 0;

  // How many sandboxes may be starting at once.
  [[nodiscard]] virtual size_t max_starting() const = 0;
  // Throws if the engine can't be reached.
  virtual void check_health() = 0;
};

}  // namespace mcpsidecar::engine
