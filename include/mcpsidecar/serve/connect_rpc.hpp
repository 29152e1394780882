#pragma once

#include "mcpsidecar/serve/live.hpp"

// The Connect protocol, with its JSON encoding. What a handler throws becomes the protocol's error.
namespace mcpsidecar::serve::rpc {

http::Response unary(const http::Request& request, const std::function<Json(const Json&)>& handle);

// For a call that is answered by a stream of messages. `prepare` gets the call's message. After the first
// answer, `keepalive` is sent whenever the stream has been quiet.
http::Response stream(const http::Request& request, const Json& keepalive,
                      const std::function<Speaker(const Json&)>& prepare);

}  // namespace mcpsidecar::serve::rpc
