#include "mcpsidecar/serve/router.hpp"

#include <fmt/format.h>

#include "mcpsidecar/base/embedded.hpp"
#include "mcpsidecar/mcp/oversized.hpp"
#include "mcpsidecar/serve/documents.hpp"
#include "mcpsidecar/serve/e2b.hpp"
#include "mcpsidecar/serve/forward.hpp"
#include "mcpsidecar/serve/responses.hpp"

namespace mcpsidecar::serve {
namespace {

bool is_under(std::string_view path, std::string_view route) {
  return path.starts_with(route) && (path.size() == route.size() || path[route.size()] == '/');
}

// These stay open for as long as their client does.
bool is_endless(const http::Request& request) {
  const std::string_view path = request.path();
  return request.wants_upgrade || (request.method == "GET" && is_under(path, "/mcp")) ||
         path.ends_with("/watch") || path.ends_with("/WatchDir");
}

bool saves_work(const http::Request& request) {
  const std::string_view path = request.path();
  if (request.method == "GET" || request.method == "DELETE") return !is_endless(request);
  return request.method == "POST" && (path.ends_with("/snapshots") || path.ends_with("/pause") ||
                                      path.ends_with("/Stat") || path.ends_with("/ListDir"));
}

// Reads on past the limit, since the client can match an error to its call only by the id.
std::optional<http::Response> read_mcp_body(const http::Request& request, std::string& body) {
  constexpr Bytes kMostRead = 256 * kMiB;
  mcp::OversizedRequest oversized;
  try {
    const auto length = parse_unsigned(http::header(request.headers, "content-length"));
    if (length.value_or(0) <= mcp::kMaxRequestSize) {
      body = request.whole_body(mcp::kMaxRequestSize);
      return std::nullopt;
    }
    request.read_body(kMostRead, [&](std::string_view bytes) { oversized.feed(bytes); });
  } catch (const RequestError& error) {
    if (error.code != "too_large") throw;
  }
  const Json error = oversized.error();
  return json_response(error["id"].is_null() ? 413 : 200, error);
}

}  // namespace

Router::Router(Core& core, Clients& clients, Replicas& replicas)
    : core_(core),
      clients_(clients),
      replicas_(replicas),
      openapi_(parse_yaml(embedded_file("src/serve/assets/openapi.yaml"), "openapi.yaml", true)) {}

bool Router::takes_encoded_body(const http::Request& request) {
  return request.path() == "/files" || PortAddress::of(request);
}

void Router::Caller::become(std::shared_ptr<Client> found) {
  if (!found) throw RequestError(401, "unauthorized", "a valid bearer token is needed");
  client = std::move(found);
  owner = client->tools.owner();
}

http::Response Router::counted(http::Response response) {
  if (response.status >= 400) core_.metrics.refused(std::to_string(response.status));
  return response;
}

void Router::refuse_if_draining(bool is_served) const {
  if (draining && !is_served)
    throw RequestError(503, "stopping", "the server is stopping; until then, files can still be downloaded");
}

http::Response Router::handle(const http::Request& request) {
  const auto caller = std::make_shared<Caller>();
  const int weight = is_endless(request) ? 0 : 1;
  open_requests += weight;
  const auto open = shared_scope_guard([this, caller, weight] { open_requests -= weight; });
  const auto failure = e2b::sandbox_address(request) ? e2b::sandbox_error
                       : e2b::is_control(request)    ? e2b::control_error
                                                     : error_response;
  http::Response response;
  try {
    response = route(request, *caller);
  } catch (const std::exception& error) {
    response = failure(error);
  }
  if (response.take_over)
    return {.take_over = [open, work = std::move(response.take_over)](http::RawConnection& client) {
      work(client);
    }};
  if (!response.later) return counted(std::move(response));
  return {.later = [this, open, failure, work = std::move(response.later)](const auto& stream) {
    try {
      return counted(work(stream));
    } catch (const std::exception& error) {
      if (stream->is_open()) throw;
      return counted(failure(error));
    }
  }};
}

http::Response Router::route(const http::Request& request, Caller& caller) {
  const auto by_host = PortAddress::of(request);
  const auto sandbox = e2b::sandbox_address(request);
  if (by_host && !sandbox) return to_port(*by_host, request, caller);
  const bool has_tokens = !clients_.all().front()->credentials.secret.empty();
  if (const auto name =
          http::foreign_header(request.headers, has_tokens || by_host ? Strings{"*"} : Strings(),
                               has_tokens ? http::LocalPages::kAdmit : http::LocalPages::kRefuse))
    throw RequestError(403, "foreign_origin", fmt::format("this {} is not allowed", *name));
  if (sandbox) return to_sandbox(*sandbox, request, caller);

  const std::string_view path = request.path();
  if (path == "/health") {
    const Json health = draining ? Json{{"status", "draining"}} : core_.health();
    return json_response(health["status"] == "ok" ? 200 : 503, health);
  }
  if (path == "/metrics")
    return {200, {{"content-type", "text/plain; version=0.0.4"}}, core_.metrics.text(core_.manager)};
  if (path == "/openapi.json") return json_response(200, openapi_);
  if (path == Replicas::kRoute) return json_response(200, replicas_.describe());

  const bool is_e2b = e2b::is_control(request);
  const bool has_key = is_e2b && request.headers.contains("x-api-key");
  caller.become(
      clients_.with_token(has_key ? request.headers.at("x-api-key") : http::bearer_token(request.headers)));
  if (path == "/mcp" || path == "/mcp/") return to_mcp(request, caller);
  refuse_if_draining(saves_work(request));
  if (!is_e2b && !is_under(path, "/sessions") && !is_under(path, "/snapshots")) throw no_such_route();
  http::Response response = replicas_.rest(request, [&](const http::Request& own) {
    if (is_e2b) return e2b::route_control(core_.manager, *caller.owner, caller.client->credentials, own);
    if (is_under(path, "/snapshots")) return route_snapshots(core_.manager, *caller.owner, own);
    return route_sessions(core_.manager, *caller.owner, caller.client->credentials, own);
  });
  if (is_e2b && !request.headers.contains(kForwarded)) e2b::cut_to_page(request, response);
  return response;
}

http::Response Router::to_mcp(const http::Request& request, const Caller& caller) {
  http::Request read{request.method, request.target, request.headers};
  if (auto refusal = read_mcp_body(request, read.body)) return std::move(*refusal);
  if (draining)
    refuse_if_draining(session::Tools::saves_work(
        member(parse_json(read.body, kMaxJsonDepth, kMiB).value_or(Json()), "params")));
  return replicas_.mcp(std::move(read), caller.client->mcp);
}

std::shared_ptr<session::Session> Router::find_or_resume(const session::Owner& owner, const std::string& id) {
  for (const Timeout timeout = Timeout::of(std::chrono::minutes(1));;) {
    try {
      auto session = core_.manager.find(owner, id);
      if (!session->terms.resumes_on_use || !session->is_pausing() || !timeout.sleep(Milliseconds(20)))
        return session;
    } catch (const RequestError&) {
      const auto paused = core_.manager.snapshots().paused_session(owner.name, id);
      if (!paused || !paused->terms.resumes_on_use || draining) throw;
      return core_.manager.resume(owner, id, {},
                                  std::max<Milliseconds>(paused->terms.limits.lifetime, e2b::kUsualLifetime));
    }
  }
}

http::Response Router::to_port(const PortAddress& address, const http::Request& request, Caller& caller) {
  caller.become(authenticate_for_port(clients_, address, request));
  refuse_if_draining(false);
  if (auto response = replicas_.pass_on(address.id, request)) return std::move(*response);
  return proxy_to_port(find_or_resume(*caller.owner, address.id), address, clients_, request);
}

http::Response Router::to_sandbox(PortAddress address, const http::Request& request, Caller& caller) {
  caller.become(e2b::authenticate(clients_, core_.manager, address, request));
  refuse_if_draining(saves_work(request));
  if (auto response = replicas_.pass_on(address.id, request)) return std::move(*response);
  // Asking whether a sandbox runs must not start it.
  const auto session = request.path() == "/health" ? core_.manager.find(*caller.owner, address.id)
                                                   : find_or_resume(*caller.owner, address.id);
  return e2b::route_sandbox(session, address.port, request);
}

}  // namespace mcpsidecar::serve
