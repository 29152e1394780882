#include <algorithm>

#include "mcpsidecar/base/cidr.hpp"
#include "mcpsidecar/base/hash.hpp"
#include "mcpsidecar/mcp/transports.hpp"

namespace mcpsidecar::mcp {
namespace {

http::Response json_response(int status, const Json& message) {
  return {status, {{"content-type", "application/json"}}, to_text(message)};
}

http::Response refusal(int status, std::string why, const http::Headers& headers = {}) {
  http::Response response =
      json_response(status, error_message(nullptr, RpcError(code::kInvalidRequest, std::move(why))));
  response.headers.insert(headers.begin(), headers.end());
  return response;
}

std::optional<http::Response> check(const http::Request& request, const HttpEndpoint& endpoint) {
  const auto listed = [&](const std::string& name) { return std::ranges::count(endpoint.hosts, name) != 0; };
  const auto host = Authority::parse(http::header(request.headers, "host"));
  if (!host || !(is_loopback(host->host) || listed(host->host) || listed("*")))
    return refusal(403, "This Host is not allowed");
  if (request.headers.contains("origin")) {
    const auto origin = Url::parse(http::header(request.headers, "origin"));
    if (!origin || !(is_loopback(origin->host) || listed(origin->host)))
      return refusal(403, "This Origin is not allowed");
  }
  const std::string authorization = http::header(request.headers, "authorization");
  const auto [scheme, token] = split_once(authorization, ' ');
  if (!endpoint.token.empty() && (lower(scheme) != "bearer" || !secrets_equal(trim(token), endpoint.token))) {
    return refusal(401, "A valid bearer token is needed", {{"www-authenticate", "Bearer"}});
  }
  if (request.path() != endpoint.path && request.path() != endpoint.path + "/")
    return refusal(404, "MCP is served at " + endpoint.path);
  if (request.method != "POST") return refusal(405, "Only POST is served", {{"allow", "POST"}});
  if (!lower(http::header(request.headers, "content-type")).starts_with("application/json")) {
    return refusal(415, "Content-Type must be application/json");
  }
  return std::nullopt;
}

}  // namespace

http::Server::Handler http_handler(Service& service, HttpEndpoint endpoint) {
  return [&service, endpoint = std::move(endpoint)](const http::Request& request) {
    if (auto refused = check(request, endpoint)) return std::move(*refused);
    const Reply reply = dispatch(service, request.body, {.headers = &request.headers});
    return reply.message ? json_response(reply.http_status, *reply.message)
                         : http::Response{reply.http_status};
  };
}

}  // namespace mcpsidecar::mcp
