#pragma once

#include <functional>

#include "mcpsidecar/base/json.hpp"
#include "mcpsidecar/base/url.hpp"

namespace mcpsidecar::serve {

// The query parameter, the cookie and the header that may carry a port's token.
inline constexpr const char* kPortToken = "mcpsidecar_token";
inline constexpr const char* kPortTokenHeader = "x-mcpsidecar-token";
// The port that E2B's SDKs name for commands and files, and the one for the interpreter. The host answers
// both.
inline constexpr std::uint16_t kE2bDaemonPort = 49983;
inline constexpr std::uint16_t kE2bInterpreterPort = 49999;

// A client's token, and the narrower tokens that are derived from it, each for one session. None is stored,
// so every replica can check them, and they all stop working when the client's token does.
struct Credentials {
  // Empty on a server that has no tokens.
  std::string secret;
  // The origin under which ports have their host names.
  std::function<Url()> ports_url;
  bool has_ports = true;

  // For commands, files and code, through the E2B routes.
  [[nodiscard]] std::string sandbox_token(const std::string& id) const;
  // For all of a session's ports.
  [[nodiscard]] std::string traffic_token(const std::string& id) const;
  [[nodiscard]] std::string port_token(const std::string& id, std::uint16_t port) const;
  // Its `url`, its `token`, and a `browser_url` that has both.
  [[nodiscard]] Json describe_port(const std::string& id, std::uint16_t port) const;
};

}  // namespace mcpsidecar::serve
