#pragma once

#include "mcpsidecar/base/fd.hpp"
#include "mcpsidecar/base/url.hpp"
#include "mcpsidecar/http/message.hpp"

namespace mcpsidecar::serve {

// The header that marks a request as coming from another replica. Such a request is never forwarded again.
inline constexpr const char* kForwarded = "x-mcpsidecar-forwarded";

// Resolves `name` to numeric addresses. Empty if the name doesn't exist, and nullopt if the lookup itself
// failed.
std::optional<std::vector<Authority>> addresses_of(const Authority& name);

// True if connecting shows that nothing listens at `address`: it is refused or unreachable. False after a
// timeout, which proves nothing.
bool has_no_listener(const Authority& address);

// Sends `request` to the server at `upstream`, and relays its answer, whether that is a plain response, a
// stream or a WebSocket. The body sent is `request.body` or, if that is empty, is streamed from the client.
// The server need not be trusted: it gets only this one request, and its answer ends the client's connection.
// If it sends no valid head, the client gets 502 with `failure_json`.
http::Response relay_request(const http::Request& request, Fd upstream, std::string failure_json);

// Relays `request` to another replica. Returns nullopt if that can't be reached, in which case none of the
// body has been read.
std::optional<http::Response> forward(const http::Request& request, const Authority& peer);

}  // namespace mcpsidecar::serve
