#include "mcpsidecar/serve/credentials.hpp"

#include <fmt/format.h>

#include <nlohmann/json.hpp>

#include "mcpsidecar/crypto/hash.hpp"
#include "mcpsidecar/session/session_containers.hpp"

namespace mcpsidecar::serve {

std::string Credentials::sandbox_token(const std::string& id) const {
  return hmac_sha256_hex(secret, "sandbox " + id);
}

std::string Credentials::traffic_token(const std::string& id) const {
  return hmac_sha256_hex(secret, "traffic " + id);
}

std::string Credentials::port_token(const std::string& id, std::uint16_t port) const {
  return hmac_sha256_hex(secret, fmt::format("port {} {}", port, id));
}

Json Credentials::describe_port(const std::string& id, std::uint16_t port) const {
  if (!has_ports) throw session::no_ports_in_pods();
  if (port == kE2bDaemonPort || port == kE2bInterpreterPort)
    throw RequestError(400, "bad_request", "this port is kept for E2B's SDKs");
  Url url = ports_url();
  url.host = fmt::format("{}-{}.{}", port, id, url.host);
  const std::string token = port_token(id, port);
  return {{"url", url.origin()},
          {"token", token},
          {"browser_url", fmt::format("{}/?{}={}", url.origin(), kPortToken, token)}};
}

}  // namespace mcpsidecar::serve
