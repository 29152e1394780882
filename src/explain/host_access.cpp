#include "mcpsidecar/explain/host_access.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <set>

#include "mcpsidecar/policy/secrets.hpp"

namespace mcpsidecar::explain {
namespace {

class Reach {
 public:
  explicit Reach(const policy::Policy& policy) : folder_(policy.spec.folder()) {
    sandbox(policy, "the workload");
    for (const policy::Policy& server : policy.servers) sandbox(server, "the MCP server " + server.spec.name);
    sidecar(policy);
  }

  Strings sentences;

 private:
  void say(int line, std::string sentence) {
    if (line != spec::kCommandLine && std::ranges::count(sentences, sentence) == 0)
      sentences.push_back(std::move(sentence));
  }

  void copies(const std::string& who, const fs::path& path, int line) {
    if (!path.empty() && is_within(real_path(host_variable("HOME").value_or("/")), path))
      say(line, fmt::format("{} gets a copy of your whole home folder", who));
    else if (!path.empty() && !is_within(path, folder_))
      say(line, fmt::format("{} gets a copy of {}", who, path.string()));
  }

  // A secret can go wherever its holder can, so a wider list is a wider reach.
  static std::string onward(const policy::Policy& policy) {
    std::set<std::string> places;
    if (!policy.egress) return "";
    const auto add = [&](const auto& grants) {
      for (const auto& grant : grants) {
        if (grant.line != spec::kCommandLine) places.insert(grant.value.text());
      }
    };
    add(policy.egress->workload.hosts);
    add(policy.egress->workload.trusted_hosts);
    add(policy.egress->workload.addresses);
    return places.empty() ? "" : fmt::format(", and may reach {}", fmt::join(places, ", "));
  }

  void sandbox(const policy::Policy& policy, const std::string& who) {
    const spec::Spec& spec = policy.spec;
    copies(who, spec.source.value, spec.source.line);
    if (!spec.source.value.empty() && fs::exists(spec.source.value / ".git"))
      say(spec.source.line,
          fmt::format("{} gets all of {}, even what Git ignores", who, spec.source.value.string()));
    copies("the image of " + who, spec.image.requirements_file, spec.image.requirements.line);
    if (const auto& [file, line] = spec.image.dockerfile; line != 0)
      say(line,
          fmt::format("{} is built outside the sandbox, with this machine's network and the files of {}",
                      file.string(), spec.image.context.string()));
    for (const auto& [path, line] : spec.agent ? spec.agent->brought : spec::StatedList<std::string>())
      say(line, fmt::format("{} gets a copy of your ~/{}{}", who, path, onward(policy)));
    if (spec.agent && spec.agent->auth.value == spec::Auth::kLogin && !onward(policy).empty())
      say(0, fmt::format("{} holds your login to {}{}", who, spec.agent->preset.name, onward(policy)));
    if (const auto& workspace = spec.workspace) {
      copies(who, workspace->path, workspace->line);
      for (const std::string& pattern : workspace->include)
        say(0, fmt::format("{} gets {}, even if Git ignores it", who, pattern));
      if (workspace->git_credentials)
        say(0, fmt::format("{} gets the credentials in the git config{}", who, onward(policy)));
    }
    for (const spec::Mount& mount : spec.mounts)
      say(mount.line, fmt::format("{} may {} {}", who, mount.read_only ? "read" : "read and write",
                                  mount.source.string()));
    for (const spec::Relay& relay : policy.confinement.relays) {
      const auto service =
          std::ranges::find(spec.host_services, relay.sandbox_port,
                            [](const spec::HostService& each) { return each.relay.sandbox_port; });
      say(service != spec.host_services.end() ? service->line : 0,
          fmt::format("{} may connect to port {} of this machine", who, relay.host_port));
    }
    for (const auto& [variable, line, reason] : policy.host_variables)
      say(line,
          fmt::format("{} gets ${}{}", who, variable.key_source.empty() ? variable.name : variable.key_source,
                      onward(policy)));
    for (const auto& [layer, line] : spec.waived_layers)
      say(line, fmt::format("{} may run without the layer {}", who, spec::info_of(layer).name));
  }

  void sends(const std::string& variable, const spec::Remote& remote) {
    if (!variable.empty()) say(0, fmt::format("${} is sent to {}", variable, remote.parsed().origin()));
  }

  void pushes(const spec::Api& git, const std::string& ref) {
    say(0, fmt::format("the workload may push{} the {} of {}", git.push.deletes ? " and delete" : "", ref,
                       git.name));
  }

  void sidecar(const policy::Policy& policy) {
    for (const spec::Api& api : policy.broker.apis) {
      // `mcpsidecar agent` is itself the request to send the provider its usual key.
      const bool is_usual = api.service == spec::Service::kModel && api.remote.line == spec::kCommandLine &&
                            !api.remote.stated &&
                            api.key_variable == spec::provider_of(api.dialect).key_variable;
      if (!is_usual) sends(api.key_variable, api.remote);
    }
    for (const spec::Remote* remote : policy::remotes_of(policy)) {
      for (const spec::Header& header : remote->headers) sends(header.variable, *remote);
    }
    for (const spec::Api& git : policy.spec.git_remotes) {
      for (const std::string& pattern : git.push.branches) pushes(git, "branch " + pattern);
      for (const std::string& pattern : git.push.tags) pushes(git, "tag " + pattern);
    }
    for (const spec::Relay& relay : policy.sidecar_relays)
      say(0, fmt::format("the sidecar may connect to port {} of this machine", relay.host_port));
    copies("the sidecar", policy.spec.sidecar_resources.value, 0);
    for (const fs::path& path : policy.spec.resource_paths) copies("the sidecar", real_path(path), 0);
  }

  fs::path folder_;
};

}  // namespace

Strings host_access(const policy::Policy& policy) { return Reach(policy).sentences; }

}  // namespace mcpsidecar::explain
