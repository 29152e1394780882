#include "mcpsidecar/policy/reach.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <set>

#include "mcpsidecar/policy/secrets.hpp"

namespace mcpsidecar::policy {
namespace {

class Reach {
 public:
  explicit Reach(const Policy& policy) : folder_(policy.spec.folder()) {
    sandbox(policy, "the workload");
    for (const Policy& server : policy.servers) sandbox(server, "the MCP server " + server.spec.name);
    sidecar(policy);
  }

  Strings sentences;

 private:
  void say(int line, std::string sentence) {
    if (line != kCommandLine && std::ranges::count(sentences, sentence) == 0)
      sentences.push_back(std::move(sentence));
  }

  void copies(const std::string& who, const fs::path& path, int line) {
    if (!path.empty() && is_within(real_path(host_variable("HOME").value_or("/")), path))
      say(line, fmt::format("{} gets a copy of your whole home folder", who));
    else if (!path.empty() && !is_within(path, folder_))
      say(line, fmt::format("{} gets a copy of {}", who, path.string()));
  }

  // A secret can go wherever its holder can, so a wider list is a wider reach.
  static std::string onward(const Policy& policy) {
    std::set<std::string> places;
    if (!policy.egress) return "";
    const auto add = [&](const auto& grants) {
      for (const auto& grant : grants) {
        if (grant.line != kCommandLine) places.insert(grant.value.text());
      }
    };
    add(policy.egress->workload.hosts);
    add(policy.egress->workload.trusted_hosts);
    add(policy.egress->workload.addresses);
    return places.empty() ? "" : fmt::format(", and may reach {}", fmt::join(places, ", "));
  }

  void sandbox(const Policy& policy, const std::string& who) {
    const Spec& spec = policy.spec;
    copies(who, spec.source.value, spec.source.line);
    if (!spec.source.value.empty() && fs::exists(spec.source.value / ".git"))
      say(spec.source.line,
          fmt::format("{} gets all of {}, even what Git ignores", who, spec.source.value.string()));
    const Node* image = spec.document.find("image");
    if (const Node* file = image != nullptr ? image->find("requirements") : nullptr)
      copies("the image of " + who, real_path(folder_ / file->string()), file->line());
    if (const auto& workspace = spec.workspace) {
      copies(who, workspace->path, workspace->line);
      for (const std::string& pattern : workspace->include)
        say(0, fmt::format("{} gets {}, even if Git ignores it", who, pattern));
      if (workspace->git_credentials)
        say(0, fmt::format("{} gets the credentials in the git config{}", who, onward(policy)));
    }
    for (const Mount& mount : spec.mounts)
      say(mount.line, fmt::format("{} may {} {}", who, mount.read_only ? "read" : "read and write",
                                  mount.source.string()));
    for (const Relay& relay : policy.confinement.relays) {
      const auto service = std::ranges::find(spec.host_services, relay.sandbox_port,
                                             [](const HostService& each) { return each.relay.sandbox_port; });
      say(service != spec.host_services.end() ? service->line : 0,
          fmt::format("{} may connect to port {} of this machine", who, relay.host_port));
    }
    for (const auto& [variable, line, reason] : policy.host_variables)
      say(line,
          fmt::format("{} gets ${}{}", who, variable.key_source.empty() ? variable.name : variable.key_source,
                      onward(policy)));
    for (const auto& [layer, line] : spec.waived_layers)
      say(line, fmt::format("{} may run without the layer {}", who, info_of(layer).name));
  }

  void sends(const std::string& variable, const Remote& remote) {
    if (!variable.empty()) say(0, fmt::format("${} is sent to {}", variable, remote.parsed().origin()));
  }

  void sidecar(const Policy& policy) {
    for (const Api& api : policy.broker.apis) sends(api.key_variable, api.remote);
    for (const Remote* remote : remotes_of(policy)) {
      for (const Header& header : remote->headers) sends(header.variable, *remote);
    }
    for (const Relay& relay : policy.sidecar_relays)
      say(0, fmt::format("the sidecar may connect to port {} of this machine", relay.host_port));
    copies("the sidecar", policy.spec.sidecar_resources.value, 0);
    const Node* mcp = policy.spec.document.find("mcp");
    const Node* resources = mcp != nullptr ? mcp->find("resources") : nullptr;
    for (const Node& entry : resources != nullptr ? resources->array() : std::vector<Node>())
      copies("the sidecar", real_path(folder_ / entry.find("path")->string()), 0);
  }

  fs::path folder_;
};

}  // namespace

Strings host_reach(const Policy& policy) { return Reach(policy).sentences; }

}  // namespace mcpsidecar::policy
