#include "mcpsidecar/serve/ports.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "mcpsidecar/crypto/hash.hpp"
#include "mcpsidecar/serve/forward.hpp"
#include "mcpsidecar/serve/responses.hpp"

namespace mcpsidecar::serve {
namespace {

constexpr const char* kTrafficHeader = "e2b-traffic-access-token";

// Splits a query or a Cookie header into the values of kPortToken, and the text of everything else.
struct SplitPairs {
  SplitPairs(std::string_view text, char separator) {
    std::vector<std::string_view> kept;
    for (const std::string_view pair : split(text, separator)) {
      const auto [name, value] = split_once(trim(pair), '=');
      if (name == kPortToken)
        tokens.emplace_back(value);
      else
        kept.push_back(pair);
    }
    const std::string joined = fmt::format("{}", fmt::join(kept, std::string_view(&separator, 1)));
    rest = trim(joined);
  }

  Strings tokens;
  std::string rest;
};

SplitPairs query_of(const http::Request& request) { return {split_once(request.target, '?').second, '&'}; }
SplitPairs cookies_of(const http::Request& request) { return {http::header(request.headers, "cookie"), ';'}; }

// All the ports are of one site, so SameSite doesn't keep one sandbox's page from using another's cookie.
bool is_from_other_origin(const http::Request& request) {
  const auto header = [&](const char* name) { return http::header(request.headers, name); };
  if (request.headers.contains("origin")) {
    const auto origin = Url::parse(header("origin"));
    return !origin || origin->host != Authority::parse(header("host")).value().host;
  }
  const bool is_link = request.method == "GET" && header("sec-fetch-dest") == "document";
  return header("sec-fetch-site").ends_with("-site") && !is_link;
}

// Moves the token from the URL to a cookie, so that the page's own links work and its scripts can't read it.
http::Response redirect_with_cookie(const std::string& target, const std::string& token, bool is_secure) {
  // Two slashes would name another host.
  const std::string local = "/" + target.substr(std::min(target.find_first_not_of("/\\"), target.size()));
  return {302,
          {{"location", local},
           {"cache-control", "no-store"},
           {"referrer-policy", "no-referrer"},
           {"set-cookie", fmt::format("{}={}; Path=/; HttpOnly; SameSite=Lax{}", kPortToken, token,
                                      is_secure ? "; Secure" : "")}}};
}

}  // namespace

std::optional<PortAddress> PortAddress::of(const http::Request& request) {
  constexpr size_t kShortestId = 24;
  const auto host = Authority::parse(http::header(request.headers, "host"));
  if (!host) return std::nullopt;
  const auto [number, id] = split_once(split_once(host->host, '.').first, '-');
  const auto port = parse_unsigned(number).value_or(0);
  if (port == 0 || port > UINT16_MAX || id.size() < kShortestId ||
      id.find_first_not_of("0123456789abcdef") != std::string_view::npos)
    return std::nullopt;
  return PortAddress{std::string(id), static_cast<std::uint16_t>(port)};
}

std::shared_ptr<Client> authenticate_for_port(const Clients& clients, const PortAddress& address,
                                              const http::Request& request) {
  const auto holder_of = [&](const Strings& given) {
    return clients.find([&](const Credentials& each) {
      return std::ranges::any_of(given, [&](const std::string& token) {
        return secrets_equal(token, each.port_token(address.id, address.port)) ||
               secrets_equal(token, each.traffic_token(address.id));
      });
    });
  };
  Strings stated = query_of(request).tokens;
  stated.insert(stated.end(), {http::header(request.headers, kPortTokenHeader),
                               http::header(request.headers, kTrafficHeader)});
  if (auto client = holder_of(stated)) return client;
  if (auto client = holder_of(cookies_of(request).tokens)) {
    if (is_from_other_origin(request))
      throw RequestError(403, "foreign_origin", "a page of another origin may not use this port's cookie");
    return client;
  }
  const std::string bearer = http::bearer_token(request.headers);
  if (auto client = bearer.empty() ? nullptr : clients.with_token(bearer)) return client;
  throw RequestError(401, "unauthorized", "this port needs its token, or its session's owner's bearer token");
}

http::Response proxy_to_port(const std::shared_ptr<session::Session>& session, const PortAddress& address,
                             const Clients& clients, http::Request request) {
  if (const SplitPairs query = query_of(request); !query.tokens.empty()) {
    request.target = fmt::format("{}{}{}", request.path(), query.rest.empty() ? "" : "?", query.rest);
    const Credentials& credentials = clients.all().front()->credentials;
    if (request.method == "GET" && contains(http::header(request.headers, "accept"), "text/html"))
      return redirect_with_cookie(request.target, percent_encoded(query.tokens.front()),
                                  credentials.ports_url().tls);
  }
  http::Headers& headers = request.headers;
  if (const SplitPairs cookies = cookies_of(request); !cookies.tokens.empty())
    headers["cookie"] = cookies.rest;
  const auto is_ours = [&](const std::string& token) {
    return clients.find([&](const Credentials& each) {
      return !token.empty() && secrets_equal(token, each.secret);
    }) != nullptr;
  };
  if (is_ours(http::bearer_token(headers))) headers.erase("authorization");
  if (is_ours(http::header(headers, "x-api-key"))) headers.erase("x-api-key");
  if (http::header(headers, "cookie").empty()) headers.erase("cookie");
  for (const char* name : {kPortTokenHeader, kTrafficHeader, kForwarded}) headers.erase(name);

  const session::SandboxUse use = session->use(session::Session::Activity::kConnection);
  session->record("port_request",
                  {{"port", address.port}, {"method", request.method}, {"path", request.path()}});
  const RequestError silence(
      502, "port_not_open",
      fmt::format("the port is not open: no HTTP server answers at 127.0.0.1:{} in the session",
                  address.port));
  http::Response response =
      relay_request(request, use.containers->connect(address.port), error_response(silence).body);
  // The session must outlive its use.
  struct Held {
    std::shared_ptr<session::Session> session;
    session::SandboxUse use;
  };
  return {.take_over = [held = Held{session, use}, relay = std::move(response.take_over)](
                           http::RawConnection& client) { relay(client); }};
}

}  // namespace mcpsidecar::serve
