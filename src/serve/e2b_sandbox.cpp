#include <fmt/format.h>

#include "mcpsidecar/crypto/hash.hpp"
#include "mcpsidecar/serve/e2b.hpp"
#include "mcpsidecar/serve/requests.hpp"
#include "mcpsidecar/serve/responses.hpp"
#include "mcpsidecar/spec/layout.hpp"

namespace mcpsidecar::serve::e2b {
namespace {

bool is_signed_by(const std::string& token, const http::Request& request, const Query& query) {
  Sha256 hash;
  hash.add(fmt::format("{}:{}:{}:{}", query.text("path"), request.method == "GET" ? "read" : "write",
                       query.text("username"), token));
  if (query.all.contains("signature_expiration")) hash.add(":" + query.text("signature_expiration"));
  const std::string encoded = base64_encode(hash.digest());
  return secrets_equal(query.text("signature"), "v1_" + encoded.substr(0, encoded.find('=')));
}

std::shared_ptr<Client> signer_of(const Clients& clients, const session::Manager& manager,
                                  PortAddress& address, const http::Request& request) {
  const Query query(request);
  for (const auto& client : clients.all()) {
    Strings ids{address.id};
    for (const auto& session : manager.list(address.id.empty() ? client->tools.owner()->name : ""))
      ids.push_back(session->terms.id);
    for (const std::string& id : ids) {
      if (!is_signed_by(client->credentials.sandbox_token(id), request, query)) continue;
      if (std::cmp_less(query.count("signature_expiration", UINT64_MAX), std::time(nullptr)))
        throw RequestError(401, "unauthorized", "signature is already expired");
      address.id = id;
      return client;
    }
  }
  throw RequestError(401, "unauthorized", "the signature is not valid for any running sandbox");
}

}  // namespace

RequestError not_offered(std::string_view what) {
  return {501, "not_offered", fmt::format("mcpsidecar does not offer {}", what)};
}

void check_user(const http::Request& request) {
  const std::string authorization = http::header(request.headers, "authorization");
  const auto [scheme, encoded] = split_once(authorization, ' ');
  const std::string basic = lower(scheme) == "basic" ? base64_decode(encoded).value_or("?") : "";
  for (const std::string& name :
       {std::string(split_once(basic, ':').first), Query(request).text("username")}) {
    if (!name.empty() && name != "user")
      throw RequestError(
          403, "permission_denied",
          "mcpsidecar offers no root, and no user but \"user\"; put what needs root in a template");
  }
}

std::string path_in(const session::Session& session, const std::string& path) {
  return session.normalized(path == "~" || path.starts_with("~/") ? layout::kHome + path.substr(1) : path);
}

Environment table_in(const Json& message, const char* key) {
  Environment table;
  read_members({{key, member(message, key)}}, {{key, [&](const Json& v) { table = as_table(v); }}});
  return table;
}

std::optional<PortAddress> sandbox_address(const http::Request& request) {
  if (const auto by_host = PortAddress::of(request))
    return by_host->port == kE2bDaemonPort || by_host->port == kE2bInterpreterPort ? by_host : std::nullopt;
  const std::string id = http::header(request.headers, "e2b-sandbox-id");
  if (id.empty() && request.path() != "/files") return std::nullopt;
  const auto port =
      parse_unsigned(http::header(request.headers, "e2b-sandbox-port")).value_or(kE2bDaemonPort);
  return PortAddress{id, static_cast<std::uint16_t>(std::min<std::uint64_t>(port, UINT16_MAX))};
}

std::shared_ptr<Client> authenticate(const Clients& clients, const session::Manager& manager,
                                     PortAddress& address, const http::Request& request) {
  if (request.path() == "/files" && Query(request).all.contains("signature"))
    return signer_of(clients, manager, address, request);
  // The SDK sends only the traffic token for contexts.
  const bool is_context = address.port == kE2bInterpreterPort && request.path().starts_with("/contexts");
  auto client = clients.find([&](const Credentials& each) {
    return secrets_equal(http::header(request.headers, "x-access-token"), each.sandbox_token(address.id)) ||
           (is_context && secrets_equal(http::header(request.headers, "e2b-traffic-access-token"),
                                        each.traffic_token(address.id)));
  });
  if (!client) throw RequestError(401, "unauthorized", "the sandbox's access token is needed");
  return client;
}

http::Response route_sandbox(const SessionPointer& session, std::uint16_t port,
                             const http::Request& request) {
  if (const auto why = session->why_lost()) throw RequestError(410, "sandbox_lost", *why);
  if (port == kE2bInterpreterPort) return route_interpreter(session, request);
  if (port != kE2bDaemonPort)
    throw RequestError(400, "bad_request",
                       "a sandbox's own ports are served only at the host name PORT-ID.DOMAIN");
  const auto [service, method] = split_once(request.path().substr(1), '/');
  if (service == "health") return {204};
  if (service == "files" && method.empty()) return route_file_content(session, request);
  if (service == "process.Process") return route_process(session, method, request);
  if (service == "filesystem.Filesystem") return route_filesystem(session, method, request);
  throw not_offered("this route of a sandbox");
}

http::Response sandbox_error(const std::exception& error) {
  RequestError known = as_request_error(error);
  // The SDKs know a sandbox that has gone by this status and these words.
  if (known.code == "no_such_session" || known.code == "sandbox_lost" || known.code == "session_paused")
    known = {502, known.code, fmt::format("The sandbox was not found: {}", known.what())};
  if (known.code == "disk_full") known.status = 507;
  if (known.code == "is_a_folder") known.status = 400;
  return control_error(known);
}

}  // namespace mcpsidecar::serve::e2b
