#pragma once

#include "mcpsidecar/serve/clients.hpp"

// HTTP and WebSocket to a server in a session. Each port has a host name of its own, PORT-ID.DOMAIN, so that
// a page from a sandbox never shares an origin with the API or with another port.
namespace mcpsidecar::serve {

struct PortAddress {
  std::string id;
  std::uint16_t port = 0;

  // nullopt unless the request's Host starts with PORT-ID.
  static std::optional<PortAddress> of(const http::Request& request);
};

// The client whose credential the request has. Throws a RequestError if it has none, or if it has only the
// cookie and another origin's page made it.
std::shared_ptr<Client> authenticate_for_port(const Clients& clients, const PortAddress& address,
                                              const http::Request& request);

// Passes the request on without our credentials. `clients` tells which those are.
http::Response proxy_to_port(const std::shared_ptr<session::Session>& session, const PortAddress& address,
                             const Clients& clients, http::Request request);

}  // namespace mcpsidecar::serve
