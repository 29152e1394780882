#pragma once

#include <map>

#include "mcpsidecar/base/units.hpp"
#include "mcpsidecar/policy/policy.hpp"

namespace mcpsidecar::policy {

// What a session that has a network may reach.
struct SessionEgress {
  std::vector<spec::HostRule> allowed_domains;
  std::vector<spec::AddressRule> allowed_addresses;
  std::vector<spec::HostRule> denied_domains;

  [[nodiscard]] bool allows_nothing() const { return allowed_domains.empty() && allowed_addresses.empty(); }
  // The first of its allowed entries that no entry of `most` covers.
  [[nodiscard]] std::optional<std::string> first_beyond(const SessionEgress& most) const;
  bool operator==(const SessionEgress&) const = default;
};

// What one code session may use.
struct SessionLimits {
  double cpus = 1;
  Bytes memory = 512 * kMiB;
  // For each writable folder.
  Bytes disk = 512 * kMiB;
  std::uint64_t pids = 256;
  bool network = false;
  SessionEgress egress;
  // What a command or a session gets if it doesn't ask.
  Milliseconds timeout = std::chrono::seconds(60);
  Milliseconds idle = std::chrono::minutes(15);
  Milliseconds lifetime = std::chrono::hours(4);
  // The most that it may ask for.
  Milliseconds max_timeout = std::chrono::hours(24);
  Milliseconds max_idle = std::chrono::hours(24);
  Milliseconds max_lifetime = std::chrono::hours(24);
  // For all the snapshots of the session's owner.
  Bytes snapshot_quota = 2 * kGiB;
  Milliseconds snapshot_expiry = std::chrono::days(7);

  // These limits, lowered to `most` where they are above it. What no session can choose is taken from `most`.
  [[nodiscard]] SessionLimits cut_to(const SessionLimits& most) const;
  // Whether a sandbox made for these limits also fits `other`. The time limits don't affect the sandbox.
  [[nodiscard]] bool same_sandbox(const SessionLimits& other) const {
    return cpus == other.cpus && memory == other.memory && disk == other.disk && pids == other.pids &&
           network == other.network && (!network || egress == other.egress);
  }
};

// An image, and the folders that its sessions have beside the usual ones.
struct SessionTemplate {
  spec::ImageSpec image;
  // Empty leaves the choice to the client's API.
  std::string workdir;
  // These start with the image's contents.
  Strings writable;
  Strings empty_folders;
  // Differs between any two templates that make different sandboxes.
  std::string definition;
};

// The limits and images for the code sessions of a server, of one of its tokens, or of a run.
struct SessionRules {
  // The most that a request may ask for, and what it gets if it doesn't ask.
  SessionLimits limits;
  // The images that a request may ask for: template names or Docker image names. The first is the default.
  Strings images;
  std::map<std::string, SessionTemplate> templates;
  // The spec that gives every session its waived layers.
  spec::Spec shared;
  // Whether sessions run as Kubernetes pods. A pod gets no IP sockets and no /sandbox-config folder.
  bool in_pods = false;
  size_t max_sessions = 64;
  // How many sandboxes are started ahead of time for each of `pool_images`.
  size_t pool_size = 0;
  Strings pool_images;
  // The most that is kept of stdout, and of stderr, when a command's output is buffered and not streamed.
  Bytes max_output = kMiB;

  // One of `templates`, a built-in one, or else the image of that name.
  [[nodiscard]] SessionTemplate template_named(const std::string& name) const;
};

// The built-in templates by name, the default first.
const std::vector<std::pair<std::string, SessionTemplate>>& builtin_templates();

// `path` without a last slash. Throws unless a template may make that folder writable.
std::string writable_folder(std::string_view path);

// The policy of a session's sandbox.
Policy session_policy(const SessionRules& rules, const std::string& image, const SessionLimits& limits);

// For the capability `code_execution`.
SessionRules code_execution_rules(const spec::Spec& spec);
spec::Catalogue::Server code_execution_server(const spec::Spec& spec);

}  // namespace mcpsidecar::policy
