#include "mcpsidecar/serve/connect_rpc.hpp"

#include <arpa/inet.h>

#include "mcpsidecar/serve/responses.hpp"

namespace mcpsidecar::serve::rpc {
namespace {

constexpr size_t kEnvelopeHead = 5;
constexpr char kEndOfStream = 2;

struct Code {
  const char* name;
  int status;
};

Code code_of(const RequestError& error) {
  static const std::map<int, Code> kByStatus{
      {400, {"invalid_argument", 400}},   {403, {"permission_denied", 403}},
      {404, {"not_found", 404}},          {409, {"failed_precondition", 400}},
      {410, {"unavailable", 503}},        {413, {"invalid_argument", 400}},
      {429, {"resource_exhausted", 429}}, {501, {"unimplemented", 501}},
      {503, {"unavailable", 503}},        {504, {"deadline_exceeded", 504}}};
  if (error.code == "folder_exists") return {"already_exists", 409};
  if (error.code == "no_such_session") return kByStatus.at(410);
  return kByStatus.contains(error.status) ? kByStatus.at(error.status) : Code{"internal", 500};
}

Json describe(const RequestError& error) {
  return {{"code", code_of(error).name}, {"message", error.what()}};
}

// A byte of flags, four of length, and the message.
std::string envelope(char flags, const Json& message) {
  const std::string text = to_text(message);
  const std::uint32_t length = htonl(static_cast<std::uint32_t>(text.size()));
  return flags + std::string(reinterpret_cast<const char*>(&length), sizeof length) + text;
}

void require_json(const http::Request& request) {
  if (request.method != "POST") throw wrong_method("POST");
  if (contains(http::header(request.headers, "content-type"), "proto"))
    throw RequestError(415, "bad_type", "only the JSON encoding of the Connect protocol is served");
}

}  // namespace

http::Response unary(const http::Request& request, const std::function<Json(const Json&)>& handle) {
  require_json(request);
  try {
    return json_response(200, handle(posted_json(request)));
  } catch (const std::exception& error) {
    const RequestError known = as_request_error(error);
    return json_response(code_of(known).status, describe(known));
  }
}

http::Response stream(const http::Request& request, const Json& keepalive,
                      const std::function<Speaker(const Json&)>& prepare) {
  require_json(request);
  const http::Headers headers{{"content-type", "application/connect+json"}, {"x-accel-buffering", "no"}};
  const auto failed = [headers](const std::exception& error) -> http::Response {
    return {200, headers, envelope(kEndOfStream, {{"error", describe(as_request_error(error))}})};
  };
  try {
    const std::string body = request.whole_body(kMaxJsonBody);
    if (body.size() < kEnvelopeHead || body.front() != 0)
      throw RequestError(400, "bad_body", "the body is not one uncompressed Connect message");
    return later([headers, failed, beat = envelope(0, keepalive),
                  speak = prepare(json_body(body.substr(kEnvelopeHead)))](http::Stream& out) {
      std::optional<mcp::Heartbeat::Subscription> beating;
      const SendMessage send = [&](const Json& message) {
        out.open(200, headers);
        out.write(envelope(0, message));
        if (!beating) beating.emplace(heartbeat(), out, beat);
      };
      try {
        speak(send, out.gone());
        return http::Response{200, headers, envelope(kEndOfStream, Json::object())};
      } catch (const std::exception& error) {
        return failed(error);
      }
    });
  } catch (const std::exception& error) {
    return failed(error);
  }
}

}  // namespace mcpsidecar::serve::rpc
