#include "mcpsidecar/explain/explain.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

#include <nlohmann/json.hpp>

#include "mcpsidecar/base/cidr.hpp"
#include "mcpsidecar/policy/packages.hpp"
#include "mcpsidecar/policy/secrets.hpp"
#include "mcpsidecar/spec/layout.hpp"

namespace mcpsidecar::explain {
namespace {

constexpr std::array<std::string_view, 4> kLoginStatements{
    "you log in inside the sandbox, and the login stays in its home folder",
    "any program there can read that login, and send it to an allowed host",
    "its model calls have no budget, rules or record, and can't be replayed",
    "logins are untested against the real services"};

class Explainer {
 public:
  explicit Explainer(const policy::Policy& policy) : policy_(policy), spec_(policy.spec) {}

  std::vector<Statement> all() && {
    workload();
    agent();
    image();
    variables();
    network();
    sidecar();
    files();
    limits();
    return std::move(statements_);
  }

 private:
  void say(std::string text, int line = 0, std::string reason = {}) {
    statements_.push_back({topic_, std::move(text), line, line == 0 ? "default" : std::move(reason)});
  }

  void workload() {
    topic_ = "Workload";
    Strings words;
    std::ranges::transform(policy_.command, std::back_inserter(words), shell_quote);
    if (words.empty()) {
      say("no command: give one after `run --`");
    } else {
      say(fmt::format("runs {}{}", fmt::join(words, " "), policy_.bundled_agent ? ", the bundled agent" : ""),
          spec_.command.line, "command");
    }
    for (const auto& [command, line] : spec_.setup) say("first runs " + command, line, "setup");
    if (spec_.source.line != 0)
      say("gets a read-only copy of " + spec_.source.value.string(), spec_.source.line, "source");
    say(fmt::format("profile {}", spec::name_of(spec_.profile.value)), spec_.profile.line, "profile");
    ability(&spec::SyscallGrants::processes, "may start processes", "may start threads, but no processes");
    ability(&spec::SyscallGrants::listen, "may listen on sockets", "may not listen on sockets");
    if (policy_.confinement.syscalls.trace) say("may trace its own processes", spec_.profile.line, "profile");
    for (const auto& [layer, line] : spec_.waived_layers)
      say(fmt::format("runs even if the layer {} is missing", spec::info_of(layer).name), line,
          "waived_layers");
  }

  void ability(bool spec::SyscallGrants::* grant, std::string granted, std::string refused) {
    if (!(policy_.confinement.syscalls.*grant)) {
      say(std::move(refused));
      return;
    }
    const auto by = std::ranges::find_if(spec_.capabilities,
                                         [&](const auto& stated) { return stated.value->syscalls.*grant; });
    const bool by_capability = by != spec_.capabilities.end();
    say(std::move(granted), by_capability ? by->line : spec_.profile.line,
        by_capability ? by->value->name : "profile");
  }

  void agent() {
    if (!spec_.agent) return;
    const spec::AgentSpec& agent = *spec_.agent;
    topic_ = "Agent";
    say(fmt::format("{}, from {} {}", agent.preset.name, agent.preset.package, agent.version.value),
        agent.version.line, "agent");
    for (const auto& [path, line] : agent.brought)
      say(fmt::format("gets a copy of your ~/{}", path), line, "bring");
    if (agent.auth.value != spec::Auth::kLogin) return;
    for (const std::string_view text : kLoginStatements) say(std::string(text), agent.auth.line, "auth");
  }

  void image() {
    topic_ = "Image";
    if (spec_.image.base.line != 0)
      say("from " + spec_.image.base.value, spec_.image.base.line, "base");
    else if (const auto& [file, line] = spec_.image.dockerfile; line != 0)
      say(fmt::format("built from {}, outside the sandbox and its allow-list", file.string()), line,
          "dockerfile");
    else
      say(fmt::format("Debian {} with Python", spec_.image.debian.value.number), spec_.image.debian.line,
          "debian");
    const policy::Packages packages = policy::packages_of(spec_);
    installs("apt", packages.apt, spec_.image.apt);
    installs("pip", packages.pip, spec_.image.pip);
    installs("npm", packages.npm, spec_.image.npm);
    if (spec_.image.requirements.line != 0)
      say("pip: the requirements file", spec_.image.requirements.line, "requirements");
  }

  void installs(const std::string& installer, const Strings& packages,
                const spec::StatedList<std::string>& stated) {
    for (const std::string& package : packages) {
      const auto brings = [&](const auto& row) {
        return std::ranges::count(installer == "apt" ? row.value->apt : row.value->pip, package) != 0;
      };
      const auto listed = std::ranges::find(stated, package, &spec::Stated<std::string>::value);
      const auto by = std::ranges::find_if(spec_.capabilities, brings);
      const auto toolchain = std::ranges::find_if(spec_.image.toolchains, brings);
      const std::string text = fmt::format("{}: {}", installer, package);
      if (listed != stated.end())
        say(text, listed->line, installer);
      else if (by != spec_.capabilities.end())
        say(text, by->line, by->value->name);
      else if (toolchain != spec_.image.toolchains.end())
        say(text, toolchain->line, toolchain->value->name);
      else if (std::ranges::count(policy::system_data_packages(), package) != 0)
        say(text, spec_.profile.line, "profile");
      else
        say(text, spec_.workspace.value().line, "workspace");
    }
  }

  void variables() {
    topic_ = "Environment";
    for (const auto& [variable, line, reason] : policy_.host_variables) {
      say(fmt::format("{} comes from the host, and {} can read it", variable.name,
                      spec_.name.empty() ? "the workload" : "the server"),
          line, reason);
    }
    for (const auto& [variable, line] : spec_.variables) {
      if (variable.value)
        say(variable.name + " is set", line, spec_.name.empty() ? "environment_variables" : "env");
    }
  }

  void reaches(const policy::Egress& egress, const policy::ClientEgress& client) {
    const auto ports = [](spec::Port port) {
      return port ? fmt::format("port {}", *port) : "ports 80 and 443";
    };
    for (const auto* list : {&client.hosts, &client.trusted_hosts}) {
      for (const auto& [rule, line, reason] : *list) {
        const spec::HostRule& granted = rule;

        const bool overruled = std::ranges::any_of(egress.denied, [&](const auto& denial) {
          return denial.value.matches(granted.name) && (denial.value.subdomains || !granted.subdomains);
        });
        if (!rule.subdomains && policy::is_intercepted(client, rule.name)) continue;
        say(fmt::format("{} {}{}, {}", overruled ? "denied, though listed:" : "may reach", rule.name,
                        rule.subdomains ? " and its subdomains" : "", ports(rule.port)),
            line, reason);
      }
    }
    for (const auto& [rule, line, reason] : client.addresses) {
      if (is_loopback(rule.range.address()))
        say(rule.range.address() + " is Squid's own container in a run, and not this machine", line, reason);
      say(fmt::format("may reach {}, {}", rule.range.text(), ports(rule.port)), line, reason);
    }
    for (const auto& [rule, line, reason] : client.closed_hosts)
      say(fmt::format("may reach {} only through the sidecar", rule.text()), line, reason);
    for (const auto& [rule, line, reason] : client.closed_addresses)
      say(fmt::format("may reach {} only through the sidecar", rule.text()), line, reason);
  }

  void network() {
    topic_ = "Network";
    for (const auto& [relay, name, line] : spec_.host_services)
      say(fmt::format("may reach the host's port {}, at {}:{}", relay.host_port,
                      name.empty() ? "localhost" : name, relay.sandbox_port),
          line, "host_services");
    if (!policy_.egress) {
      say(spec_.host_services.empty() ? "none" : "nothing else");
      return;
    }
    say(policy_.confinement.loopback_only
            ? "TCP to listed hosts through Squid; no DNS query or UDP leaves, and no route to the host"
            : "HTTP and HTTPS through Squid; no DNS, no UDP, no route to the host",
        spec_.grants("network").value_or(0), "network");
    reaches(*policy_.egress, policy_.egress->workload);
    for (const auto& [rule, line, reason] : policy_.egress->denied) {
      say(fmt::format("never reaches {}{}", rule.name, rule.subdomains ? " or its subdomains" : ""), line,
          reason);
    }
  }

  void sidecar() {
    std::ranges::move(explain_mcp(policy_), std::back_inserter(statements_));
    std::ranges::move(explain_broker(policy_), std::back_inserter(statements_));
    topic_ = "The sidecar's network";
    for (const spec::Remote* remote : policy::remotes_of(policy_)) {
      if (remote->is_on_host())
        say(fmt::format("may reach the host's port {}", remote->parsed().port), remote->line, remote->reason);
    }
    if (policy_.egress && policy_.egress->sidecar) reaches(*policy_.egress, *policy_.egress->sidecar);
  }

  void workspace() {
    for (const auto& [name, path, line] : spec_.caches)
      say(fmt::format("keeps {} between runs, as {}", path, name), line, "caches");
    if (!spec_.workspace) return;
    const auto& [path, include, exclude, git_credentials, line] = *spec_.workspace;
    say(fmt::format("edits a copy of {}, without what Git ignores", path.string()), line, "workspace");
    for (const std::string& pattern : include)
      say(fmt::format("gets {}, even if Git ignores it", pattern), line, "include");
    for (const std::string& pattern : exclude) say("doesn't get " + pattern, line, "exclude");
    if (git_credentials) say("gets the credentials in the git config", line, "git_credentials");
    if (!spec_.states_limit("disk"))
      say(fmt::format("has room in {} for {} plus twice the size of the copy", layout::kWork,
                      format_size(spec::Limits().disk)),
          line, "workspace");
  }

  void files() {
    topic_ = "Files";
    workspace();
    for (const policy::Folder& folder : policy_.confinement.folders) {
      if (!folder.writable) continue;
      limit(std::string(policy::limit_key_of(folder)),
            fmt::format("may write {} to {}{}", format_size(folder.size), folder.path,
                        folder.executable ? ", and run it" : "") +
                (folder.volume.empty()
                     ? ""
                     : ". It is kept on disk, where the size is watched but is no hard limit"));
    }
    for (const auto& [path, line] : spec_.image.paths) say("may read and run " + path, line, "paths");
    for (const spec::Mount& mount : spec_.mounts)
      say(fmt::format("may {} the host's {}, at {}", mount.read_only ? "read" : "read and write",
                      mount.source.string(), mount.target),
          mount.line, "mounts");
  }

  // Says `text` for a key of [limits], crediting the spec's line or the capability that changed the default.
  void limit(const std::string& key, std::string text) {
    if (spec_.states_limit(key)) {
      say(std::move(text), spec_.line_of("limits." + key), key);
      return;
    }
    const auto value = [&](const spec::Limits& l) {
      const std::map<std::string, std::uint64_t> raisable{{"memory", l.memory},
                                                          {"pids", l.pids},
                                                          {"tmp", l.tmp},
                                                          {"home", l.home},
                                                          {"shared_memory", l.shared_memory}};
      return raisable.contains(key) ? raisable.at(key) : 0;
    };
    for (const auto& [capability, line] : spec_.capabilities) {
      spec::Limits raised;
      if (capability->raise_limits != nullptr) capability->raise_limits(raised);
      if (value(raised) == value(spec::Limits{})) continue;
      say(std::move(text), line, capability->name);
      return;
    }
    say(std::move(text));
  }

  void limits() {
    topic_ = "Limits";
    const policy::Confinement& confinement = policy_.confinement;
    const spec::Limits& limits = confinement.limits;
    limit("memory", fmt::format("{} of memory; {} at most with every folder full", format_size(limits.memory),
                                format_size(confinement.hard_memory())));
    limit("cpus", fmt::format("{} CPUs", limits.cpus));
    limit("pids", fmt::format("{} processes and threads", limits.pids));
    limit("open_files", fmt::format("{} open files", limits.open_files));
    limit("file_size", format_size(confinement.file_size()) + " a file");
    const bool may_be_lifted = !spec_.states_limit("timeout") && spec_.name.empty();
    limit("timeout", limits.timeout == spec::kNoTimeout
                         ? "no time limit"
                         : fmt::format("stopped after {}{}", format_duration(limits.timeout),
                                       may_be_lifted ? ", unless it is on a terminal" : ""));
    limit("logs", format_size(limits.logs) + " of stdout, stderr and journal");
  }

  const policy::Policy& policy_;
  const spec::Spec& spec_;
  std::string topic_;
  std::vector<Statement> statements_;
};

}  // namespace

std::vector<Statement> explain(const policy::Policy& policy) { return Explainer(policy).all(); }

Json statements_of(const policy::Policy& policy) {
  Json list = Json::array();
  if (policy.replays)
    list.push_back({{"topic", "Replay"},
                    {"text", "a recording answers for every API and MCP server, and nothing is let out"},
                    {"line", nullptr},
                    {"reason", "--replay"}});
  for (const auto& [topic, text, line, reason] : explain(policy))
    list.push_back(
        {{"topic", topic}, {"text", text}, {"line", line == 0 ? Json() : Json(line)}, {"reason", reason}});
  return list;
}

}  // namespace mcpsidecar::explain
