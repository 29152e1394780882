#pragma once

#include <map>
#include <mutex>

#include "mcpsidecar/base/json.hpp"
#include "mcpsidecar/base/timeout.hpp"
#include "mcpsidecar/base/url.hpp"
#include "mcpsidecar/http/message.hpp"

namespace mcpsidecar::serve {

// Lets any of several servers answer for any session. A session's id starts with its server's tag, and a
// request for it is passed on to that server, with the client's own token. Safe to share between threads.
class Replicas {
 public:
  // Handles a request on this server.
  using Local = std::function<http::Response(const http::Request&)>;
  // The route that returns a server's tag. It needs no token.
  static constexpr std::string_view kRoute = "/replica";
  static constexpr size_t kTagLength = 12;

  Replicas(std::string own_tag, std::vector<Authority> peers)
      : tag_(std::move(own_tag)), peers_(std::move(peers)) {}

  [[nodiscard]] Json describe() const;

  // These forward a request to the replica that owns its session, or call `local` if no other replica does.
  // rest() serves the collections of sessions and snapshots, ours and E2B's, and sends a listing or a bulk
  // delete to all replicas. mcp() serves /mcp, and needs the body already read.
  http::Response rest(const http::Request& request, const Local& local);
  http::Response mcp(http::Request request, const Local& local);
  // Forwards the request to the replica that owns the session or snapshot `id`. nullopt if that is this
  // server, if no replica has the id's tag, or if the request was already forwarded.
  std::optional<http::Response> pass_on(std::string_view id, const http::Request& request);

 private:
  struct PeerTable {
    // By their tag.
    std::map<std::string, Authority> others;
    // Whether every address either answered or is known to have no listener.
    bool whole = true;
  };

  PeerTable known();
  PeerTable poll_peers();
  http::Response create(const http::Request& request, const Local& local);
  http::Response gather(const http::Request& request, const Local& local);

  const std::string tag_;
  const std::vector<Authority> peers_;
  std::mutex mutex_;
  PeerTable known_;
  std::mutex asking_;
  Deadline asked_;
};

}  // namespace mcpsidecar::serve
