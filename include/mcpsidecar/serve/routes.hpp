#pragma once

#include "mcpsidecar/http/stream.hpp"
#include "mcpsidecar/serve/credentials.hpp"
#include "mcpsidecar/session/manager.hpp"

// The REST API. Each function throws a RequestError to refuse a request. `owner` must outlive the response.
namespace mcpsidecar::serve {

using SessionPointer = std::shared_ptr<session::Session>;

http::Response route_sessions(session::Manager& manager, const session::Owner& owner,
                              const Credentials& credentials, const http::Request& request);
http::Response route_snapshots(session::Manager& manager, const session::Owner& owner,
                               const http::Request& request);

// These get what follows /sessions/ID/ in the path, and return nullopt if it is not theirs.
std::optional<http::Response> route_files(const SessionPointer& session, std::string_view rest,
                                          const http::Request& request);
std::optional<http::Response> route_commands(const SessionPointer& session, std::string_view rest,
                                             const http::Request& request, Bytes max_output);

// Sends a file or a tar as the response's body.
http::Response send_download(session::Session& session, const link::files::Request& wanted,
                             http::Stream& stream);

}  // namespace mcpsidecar::serve
