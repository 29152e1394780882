#pragma once

#include <optional>

#include "mcpsidecar/base/url.hpp"
#include "mcpsidecar/engine/pod.hpp"
#include "mcpsidecar/http/message.hpp"
#include "mcpsidecar/policy/sessions.hpp"
#include "mcpsidecar/session/terms.hpp"

namespace mcpsidecar::serve {

struct Token {
  std::string secret;
  session::Owner owner;
};

struct Config {
  std::string host = "127.0.0.1";
  std::uint16_t port = 8080;
  std::string tls_certificate;
  std::string tls_key;
  // How long shutdown waits for running requests.
  Milliseconds drain = std::chrono::seconds(30);
  // Where clients reach the server, for the host names PORT-ID.HOST of sessions' ports.
  std::optional<Url> ports_url;
  std::vector<Token> tokens;
  // Empty for the default, under the state directory.
  fs::path snapshot_folder;
  // The host directories that MCP tools may use. Absent if the configuration doesn't set them.
  std::optional<std::vector<fs::path>> roots;
  std::string audit_log;
  Bytes audit_file_size = 100 * kMiB;
  // How many rotated files to keep. 0 keeps them all.
  size_t audit_files_kept = 0;
  std::string log_level = "info";
  policy::SessionRules sessions;
  std::string runtime;
  // Used only if `sessions.in_pods` is set.
  engine::ClusterOptions cluster;
  // Where the other replicas listen. A name may resolve to several replicas, including this one.
  std::vector<Authority> peers;
};

// The names of the environment variables that load_config() reads.
Strings variable_names();

// `variables` override the settings in `file`. An empty path means that there is no file.
Config load_config(const fs::path& file, const Environment& variables);

}  // namespace mcpsidecar::serve
