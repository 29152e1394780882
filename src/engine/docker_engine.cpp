#include "mcpsidecar/engine/docker_engine.hpp"

#include <nlohmann/json.hpp>

#include "docker.hpp"
#include "mcpsidecar/engine/scope.hpp"

namespace mcpsidecar::engine {
namespace {

class DockerPlacement final : public Placement {
 public:
  DockerPlacement(const ContainerSpec& spec, Scope& scope)
      : name_(spec.name), keep_(spec.keep), scope_(scope) {
    Strings arguments = container_arguments(spec, scope.run_id());
    scope.own_container(name_);
    // Engines before API 1.44 start a container on one network, so one that needs more is created first.
    if (spec.has_more_networks) {
      arguments.insert(arguments.begin(), "create");
      commands_.push_back(require(try_docker(arguments), "create", name_));
      link_command_ = {"docker", "start", "--attach", "--interactive", name_};
    } else {
      link_command_ = {"docker", "run"};
      link_command_.insert(link_command_.end(), arguments.begin(), arguments.end());
    }
  }

  [[nodiscard]] Strings link_command() const override { return link_command_; }

  void connect(const Network& network, const std::string& address) override {
    commands_.push_back(try_docker(Strings{"network", "connect", "--ip=" + address, network.name, name_}));
    require(commands_.back(), "connect", name_);
  }

  [[nodiscard]] std::vector<CommandResult> commands() const override { return commands_; }

  [[nodiscard]] Strings resolvers() const override {
    const Json container = inspect({"container", "inspect"}, {name_})[0];
    const Json& listed = member(member(container, "HostConfig"), "Dns");
    return listed.is_array() ? listed.get<Strings>() : Strings();
  }

  // The container is gone by now, but the engine remembers its latest events.
  std::string why_lost(const std::string& errors, Deadline /*when*/) override {
    CommandResult events;
    try {
      events = try_docker({.argv = {"events", "--since=1m", "--until=" + utc_timestamp(),
                                    "--filter=container=" + name_, "--format={{.Action}}"},
                           .timeout = std::chrono::seconds(3)});
    } catch (const Error&) {
      return errors + "; the Docker engine doesn't answer";
    }
    if (events.code != 0) return errors + "; the Docker engine can't be reached";
    if (contains(events.output, "kill"))
      return errors + ": it was stopped or killed through the Docker engine";
    if (contains(events.output, "oom")) return errors + ": the kernel killed it for lack of memory";
    return errors;
  }

  // After this timeout, the scope removes the container by force. That must not happen while the container is
  // still being created, or to one that the user keeps.
  [[nodiscard]] Milliseconds exit_timeout(bool connected) const override {
    if (!connected || keep_) return step_timeout();
    return std::min<Milliseconds>(step_timeout(), std::chrono::seconds(5));
  }

  // With --rm, Docker's client exits with 0 only once the container is removed.
  void remove(std::optional<int> exit_code) override {
    if (exit_code == 0) scope_.disown(name_);
  }

 private:
  std::string name_;
  bool keep_;
  Scope& scope_;
  Strings link_command_;
  std::vector<CommandResult> commands_;
};

class Docker final : public Engine {
 public:
  explicit Docker(BuildOptions options) : options_(std::move(options)) {}

  Images prepare(const policy::Policy& policy) override { return prepare_images(policy, options_); }
  void build_base(const UserBuild& build) override { build_user_image(build, options_); }
  std::unique_ptr<Placement> place(ContainerSpec& spec, Scope& scope,
                                   const std::stop_token& /*stop*/) override {
    return std::make_unique<DockerPlacement>(spec, scope);
  }
  Network create_network(Scope& scope, std::string_view role, const std::optional<Cidr>& range,
                         HostAddress host) override {
    return create_docker_network(scope, role, range, host);
  }
  std::vector<Cidr> subnets_of(const std::string& network) override {
    return subnets_of_docker_network(network);
  }
  void remove_containers(const std::set<std::string>& names) override { remove_docker_containers(names); }
  void remove_networks(const std::set<std::string>& names) override { remove_docker_networks(names); }
  Removed remove_run(const std::string& run_id) override { return remove_docker_run(run_id); }
  // Starting more at once only makes each start slower.
  [[nodiscard]] size_t max_starting() const override { return 8; }
  void check_health() override {
    require(
        try_docker({.argv = {"version", "--format={{.Server.Version}}"}, .timeout = std::chrono::seconds(5)}),
        "reach", "the Docker engine");
  }

 private:
  BuildOptions options_;
};

}  // namespace

std::shared_ptr<Engine> docker_engine(BuildOptions options) {
  return std::make_shared<Docker>(std::move(options));
}

}  // namespace mcpsidecar::engine
