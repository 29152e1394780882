#include "mcpsidecar/cli/named_start.hpp"

#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>

#include "mcpsidecar/base/log.hpp"
#include "mcpsidecar/cli/agent.hpp"
#include "mcpsidecar/engine/account.hpp"
#include "mcpsidecar/engine/volumes.hpp"
#include "mcpsidecar/run/lease.hpp"
#include "mcpsidecar/run/named_run.hpp"

namespace mcpsidecar::cli {
namespace {

using named::Stage;
using named::State;

std::string whole_text(const std::string& entry) { return entry; }
std::string variable_name(const std::string& entry) { return entry.substr(0, entry.find('=')); }
std::string mount_target(const std::string& entry) {
  return std::string(split_once(split_once(entry, ':').second, ':').first);
}
std::string sandbox_port(const std::string& entry) { return entry.substr(entry.rfind(':') + 1); }

// Merges the flags that a sandbox remembers with those that are given now, which win.
class FlagMerger {
 public:
  explicit FlagMerger(Json remembered) : remembered_(std::move(remembered)) {}

  void value(const char* name, std::string& given) {
    if (given.empty()) given = percent_decoded(text_member(remembered_, name));
    merged[name] = percent_encoded(given, "/:=@, ");
  }
  void path(const char* name, std::string& given) {
    if (!given.empty()) given = fs::absolute(given);
    value(name, given);
  }
  // An earlier entry is dropped if a new one has the same `key_of`.
  void list(const char* name, Strings& given, std::string (*key_of)(const std::string&) = whole_text) {
    Strings all = remembered_.value(name, Strings());
    for (const std::string& entry : given) {
      std::erase_if(all, [&](const std::string& earlier) { return key_of(earlier) == key_of(entry); });
      all.push_back(entry);
    }
    merged[name] = given = all;
  }

  Json merged = Json::object();

 private:
  const Json remembered_;
};

Json merge_flags(Json remembered, RunArguments& arguments, HostArguments& host) {
  SpecFlags& flags = arguments.flags;
  AgentFlags& agent = arguments.agent;
  const auto forget = [&](const Strings& names) {
    for (const std::string& name : names) remembered.erase(name);
  };
  if (!flags.image.empty() || !flags.dockerfile.empty() || flags.debian)
    forget({"image", "dockerfile", "debian"});
  if (!agent.preset.empty() && agent.preset != percent_decoded(text_member(remembered, "agent")))
    forget({"auth", "agent_version", "brought"});
  if (!flags.debian && member(remembered, "debian").is_number()) flags.debian = remembered["debian"];
  for (const std::uint16_t port : remembered.value("host_ports", std::vector<std::uint16_t>())) {
    if (std::ranges::count(flags.host_ports, port) == 0) flags.host_ports.push_back(port);
  }
  for (std::string& mount : flags.mounts) {
    if (!mount.starts_with('/')) mount = (fs::current_path() / mount).string();
  }
  if (!host.resolvers.empty()) remembered.erase("resolvers");

  FlagMerger merger(std::move(remembered));
  merger.merged = {{"debian", flags.debian ? Json(*flags.debian) : Json()}, {"host_ports", flags.host_ports}};
  merger.list("capabilities", flags.capabilities);
  merger.list("domains", flags.domains);
  merger.list("variables", flags.variables, variable_name);
  merger.list("mounts", flags.mounts, mount_target);
  merger.list("apt", flags.apt);
  merger.list("pip", flags.pip);
  merger.list("published", arguments.published, sandbox_port);
  merger.list("resolvers", host.resolvers);
  merger.list("brought", agent.brought);
  merger.value("agent", agent.preset);
  merger.value("auth", agent.auth);
  merger.value("agent_version", agent.version);
  merger.value("image", flags.image);
  merger.value("memory", flags.memory);
  merger.value("disk", flags.disk);
  merger.value("timeout", flags.timeout);
  merger.value("egress_network", host.egress_network);
  merger.value("runtime", host.runtime);
  merger.value("build_network", host.build.build_network);
  merger.value("proxy", host.build.proxy);
  merger.path("spec", arguments.spec);
  merger.path("dockerfile", flags.dockerfile);
  merger.path("workspace", flags.workspace);
  merger.path("ca_bundle", host.build.ca_bundle);
  merger.path("base_directory", host.base_directory);
  return std::move(merger.merged);
}

}  // namespace

std::shared_ptr<named::Store> store_for(const RunArguments& arguments) {
  const std::string& name = arguments.name.value();
  if (arguments.spec.empty()) return named::Store::nearest(name);
  return std::make_shared<named::Store>(real_path(fs::absolute(arguments.spec).parent_path()), name);
}

fs::path spec_of(const State& state) {
  const std::string given = percent_decoded(text_member(state.flags, "spec"));
  return given.empty() ? state.project / kDefaultSpec : fs::path(given);
}

NamedStart::NamedStart(RunArguments& arguments, HostArguments& host)
    : arguments_(arguments), store_(store_for(arguments)) {
  const std::string& name = store_->name();
  // Another command may have it for a moment, to collect its changes or to store them.
  while (!store_->try_lock()) {
    if (!named::connect_to(*store_)) continue;
    throw Error(
        fmt::format("the sandbox {} is running already", name),
        fmt::format(
            "`mcpsidecar exec {0} -- COMMAND` runs a command in it, and `mcpsidecar stop {0}` stops it{1}",
            name,
            arguments.agent.preset.empty()
                ? ""
                : ". `attach` returns to a detached agent, and another --name starts a second"));
  }
  const State state = store_->exists() ? store_->state() : State();
  Json remembered = state.flags;
  // The records must stay together, since each refers to the earlier ones.
  if (arguments.reset_flags) remembered = {{"base_directory", text_member(state.flags, "base_directory")}};
  flags_ = merge_flags(std::move(remembered), arguments, host);
  if (state.stage != Stage::kNew && flags_["base_directory"] != text_member(state.flags, "base_directory") &&
      real_path(host.base()) != state.run.parent_path().parent_path())
    throw Error("use", "--base-directory",
                fmt::format("the records of {} are in {}", name, state.run.parent_path().string()));
  command_ = arguments.command.empty() || arguments.is_shell ? state.command : arguments.command;
  if (arguments.command.empty()) arguments.command = command_;
  adopt_proxy(host.build.proxy);
  fs::current_path(store_->project());
  // Squid must be there for `allow`.
  arguments.flags.capabilities.emplace_back("network");
}

NamedStart::~NamedStart() {
  try {
    if (store_->exists() && store_->state().stage != Stage::kNew) return;
    if (store_->exists() && engine::has_volumes(store_->state().volumes()))
      engine::remove_volumes(store_->state().volumes());
    store_->remove();
  } catch (const std::exception& error) {
    log::debug("{}", error.what());
  }
}

void NamedStart::prepare(spec::Spec& spec, run::Options& options) {
  // A folder costs only what is in it.
  constexpr Bytes kDefaultSize = 32 * kGiB;
  const std::string& name = store_->name();
  if (!spec.is_development()) {
    throw Error("", spec.file, "--name needs the profile development",
                R"(add a [workspace], or profile = "development")");
  }
  if (!spec.states_limit("disk")) spec.limits.disk = kDefaultSize;
  if (!spec.states_limit("home")) spec.limits.home = kDefaultSize;

  store_->update([&](State& state) {
    if (state.stage != Stage::kNew) return;
    // The caller's, so that a mount which is added later can be used.
    const generate::Account account =
        ::getuid() != 0 ? generate::Account{::getuid(), ::getgid()} : engine::account_for(spec);
    state.user = account.user;
    state.group = account.group;
    state.has_workspace = spec.workspace.has_value();
    state.flags = {{"base_directory", flags_["base_directory"]}};
  });
  const State state = store_->state();
  if (state.has_workspace != spec.workspace.has_value()) {
    throw Error(
        "start", name,
        fmt::format("it was made {} a workspace, and {} now has {}", state.has_workspace ? "with" : "without",
                    spec.file, state.has_workspace ? "none" : "one"),
        "use another name, or put the spec back");
  }
  if (state.stage == Stage::kSyncing && arguments_.no_sync && fs::exists(state.collected))
    throw Error("start", name, "it was stopped while your changes were brought in",
                "leave out --no-sync, to finish that");
  // A killed run's container may still have the volumes.
  run::sweep_dead_runs(*options.engine);
  if (state.stage != Stage::kNew) run::require_volumes(*store_);
  if (state.has_workspace && state.stage != Stage::kNew && !fs::exists(state.run)) {
    log::warning(
        "the record of {}'s last run has been removed, so work that you have applied may show as unapplied",
        name);
  }
  if (!arguments_.no_sync) run::collect_changes(store_, options);

  spec.storage = state.storage();
  options.named =
      std::make_shared<run::NamedOptions>(run::NamedOptions{.store = store_, .syncs = !arguments_.no_sync});
  if (!arguments_.is_shell) options.named->resume_command = resume_command(arguments_, spec);
  options.named->remember = [this](State& now) {
    now.flags = flags_;
    now.command = command_;
  };
}

void NamedStart::begin(run::Options& options) {
  if (const State state = store_->state(); state.stage == Stage::kNew) {
    // A first start that was killed may have left part of a copy.
    if (!state.image.empty()) engine::remove_volumes(state.volumes());
    engine::create_volumes(state.volumes(),
                           {{"mcpsidecar.sandbox", store_->name()}, {"mcpsidecar.project", state.project}});
  }
  fs::remove(store_->file(named::Store::kLog));
  if (arguments_.detach) options.named->background.emplace();
  // After the fork, since a client learns from the socket which process to stop.
  options.named->control_socket = named::listen_for(*store_);
}

}  // namespace mcpsidecar::cli
