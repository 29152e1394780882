#pragma once

#include "mcpsidecar/serve/core.hpp"
#include "mcpsidecar/serve/ports.hpp"
#include "mcpsidecar/serve/replicas.hpp"

namespace mcpsidecar::serve {

// Authenticates each request, and gives it to its API, to a session's port or to another replica. Safe to
// share between threads.
class Router {
 public:
  Router(Core& core, Clients& clients, Replicas& replicas);

  http::Response handle(const http::Request& request);
  // Whether the handler of this request takes a body that has a Content-Encoding.
  static bool takes_encoded_body(const http::Request& request);

  // From then on, only requests that take work out of a session, or end one, are served.
  std::atomic<bool> draining{false};
  // Those that will end by themselves.
  std::atomic<int> open_requests{0};

 private:
  // Who made a request. It is held until the response has ended, whatever is reloaded meanwhile.
  struct Caller {
    std::shared_ptr<Client> client;
    std::shared_ptr<const session::Owner> owner;

    void become(std::shared_ptr<Client> found);
  };

  http::Response route(const http::Request& request, Caller& caller);
  http::Response to_port(const PortAddress& address, const http::Request& request, Caller& caller);
  http::Response to_sandbox(PortAddress address, const http::Request& request, Caller& caller);
  http::Response to_mcp(const http::Request& request, const Caller& caller);
  std::shared_ptr<session::Session> find_or_resume(const session::Owner& owner, const std::string& id);
  void refuse_if_draining(bool is_served) const;
  http::Response counted(http::Response response);

  Core& core_;
  Clients& clients_;
  Replicas& replicas_;
  const Json openapi_;
};

}  // namespace mcpsidecar::serve
