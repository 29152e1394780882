#include "mcpsidecar/serve/responses.hpp"

#include <fmt/format.h>

#include <nlohmann/json.hpp>

#include "mcpsidecar/base/log.hpp"

namespace mcpsidecar::serve {

http::Response json_response(int status, const Json& body) {
  return {status, {{"content-type", "application/json"}}, to_text(body) + "\n"};
}

http::Response later(std::function<http::Response(http::Stream&)> work) {
  return {.later = [work = std::move(work)](const std::shared_ptr<http::Stream>& stream) {
    return work(*stream);
  }};
}

RequestError as_request_error(const std::exception& error) {
  if (const auto* known = dynamic_cast<const RequestError*>(&error)) return *known;
  log::report(error);
  return {500, "internal", error.what()};
}

Json describe_error(const std::exception& error) {
  return {{"code", as_request_error(error).code}, {"message", error.what()}};
}

http::Response error_response(const std::exception& error) {
  const RequestError known = as_request_error(error);
  http::Response response = json_response(known.status, {{"error", describe_error(known)}});
  if (response.status == 429 || response.status == 503) response.headers["retry-after"] = "2";
  if (response.status == 401) response.headers["www-authenticate"] = "Bearer";
  return response;
}

RequestError wrong_method(const char* allowed) {
  return {405, "method_not_allowed", fmt::format("this route takes {}", allowed)};
}

RequestError no_such_route() {
  return {404, "no_such_route", "there is no such route; /openapi.json lists them"};
}

mcp::Heartbeat& heartbeat() {
  static mcp::Heartbeat shared;
  return shared;
}

}  // namespace mcpsidecar::serve
