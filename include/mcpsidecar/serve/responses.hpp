#pragma once

#include "mcpsidecar/base/json.hpp"
#include "mcpsidecar/base/request_error.hpp"
#include "mcpsidecar/mcp/heartbeat.hpp"

namespace mcpsidecar::serve {

http::Response json_response(int status, const Json& body);
// For work that waits, and that a client can cancel by leaving. The router answers what it throws.
http::Response later(std::function<http::Response(http::Stream&)> work);

// Any exception but a RequestError is logged, and becomes a 500.
RequestError as_request_error(const std::exception& error);
Json describe_error(const std::exception& error);
http::Response error_response(const std::exception& error);
RequestError wrong_method(const char* allowed);
RequestError no_such_route();

// The one that keeps all of the server's quiet streams alive.
mcp::Heartbeat& heartbeat();

}  // namespace mcpsidecar::serve
