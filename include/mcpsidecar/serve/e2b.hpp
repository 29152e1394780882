#pragma once

#include "mcpsidecar/serve/ports.hpp"
#include "mcpsidecar/serve/routes.hpp"

// The routes that E2B's SDKs call, on top of sessions. The control routes manage sandboxes and snapshots. The
// sandbox routes are those that E2B serves from inside a sandbox; here the host serves them. Functions throw
// a RequestError to refuse a request.
namespace mcpsidecar::serve::e2b {

inline constexpr std::chrono::seconds kUsualLifetime(300);

bool is_control(const http::Request& request);
// `owner` and `credentials` must outlive the response. A list is returned whole.
http::Response route_control(session::Manager& manager, const session::Owner& owner,
                             const Credentials& credentials, const http::Request& request);
// If `response` is a list, sorts it and keeps the page that `request` asks for.
void cut_to_page(const http::Request& request, http::Response& response);
http::Response control_error(const std::exception& error);

// nullopt unless the request is for a sandbox route. A signed URL may leave the id empty.
std::optional<PortAddress> sandbox_address(const http::Request& request);
// The client whose access token or signature the request has. Fills in the id that a signed URL leaves out.
std::shared_ptr<Client> authenticate(const Clients& clients, const session::Manager& manager,
                                     PortAddress& address, const http::Request& request);
http::Response route_sandbox(const SessionPointer& session, std::uint16_t port, const http::Request& request);
http::Response sandbox_error(const std::exception& error);

// The parts of route_sandbox(). `method` is the name of a Connect call.
http::Response route_process(const SessionPointer& session, std::string_view method,
                             const http::Request& request);
http::Response route_filesystem(const SessionPointer& session, std::string_view method,
                                const http::Request& request);
http::Response route_file_content(const SessionPointer& session, const http::Request& request);
http::Response route_interpreter(const SessionPointer& session, const http::Request& request);

RequestError not_offered(std::string_view what);
// Throws if the request names a user other than the session's own.
void check_user(const http::Request& request);
// Makes a path absolute. It may start with ~.
std::string path_in(const session::Session& session, const std::string& path);
// Like as_table(), but null is an empty table, and the error is a RequestError.
Environment table_in(const Json& message, const char* key);

}  // namespace mcpsidecar::serve::e2b
