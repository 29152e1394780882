#include "mcpsidecar/mcp/client.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "mcpsidecar/base/text.hpp"
#include "mcpsidecar/mcp/sse.hpp"

namespace mcpsidecar::mcp {
namespace {

using namespace std::chrono_literals;

constexpr const char* kClientName = "mcpsidecar";

void find_mirrored(const Json& schema, const Json::json_pointer& at,
                   std::map<std::string, Json::json_pointer>& found) {
  if (const std::string name = text_member(schema, "x-mcp-header"); is_word(name, "-_"))
    found["mcp-param-" + lower(name)] = at;
  for (const auto& [key, property] : member(schema, "properties").items())
    find_mirrored(property, at / key, found);
}

}  // namespace

HttpClient::HttpClient(const Url& url, const http::ClientOptions& options) : url_(url), http_(url, options) {}

HttpClient::Answer HttpClient::post(const Session& session, const Json& message, http::Headers headers) {
  headers.insert({{"content-type", "application/json"},
                  {"accept", "application/json, text/event-stream"},
                  {"user-agent", kClientName}});
  if (!session.revision.empty()) headers["mcp-protocol-version"] = session.revision;
  if (!session.id.empty()) headers["mcp-session-id"] = session.id;

  Answer answer;
  const auto take = [&](std::string_view text) {
    const Json received = parse_json(text).value_or(Json());
    const Json& id = member(received, "id");
    if (received.contains("method")) {
      // We declare no capabilities, so ping is all that a server may ask.
      if (id.is_null() || !message.contains("method")) return;
      post(session, received["method"] == "ping"
                        ? result_message(id, Json::object())
                        : error_message(id, RpcError(code::kMethodNotFound, "Method not found")));
    } else if (received.is_object() && (id == member(message, "id") || received.contains("error"))) {
      answer.message = received;
    }
  };
  SseParser events(take);
  std::string body;
  size_t size = 0;
  answer.head =
      http_.send({"POST", url_.target, std::move(headers), to_text(message)},
                 [&](const http::Response& head, std::string_view bytes) {
                   size += bytes.size();
                   if (size > kMaxResponseSize) return false;
                   if (lower(http::header(head.headers, "content-type")).starts_with("text/event-stream")) {
                     events.feed(bytes);
                   } else {
                     body += bytes;
                   }
                   // A server may hold its stream open after the response.
                   return answer.message.is_null();
                 });
  if (size > kMaxResponseSize)
    throw Error("use the answer of", url_.origin(), "it is larger than " + format_size(kMaxResponseSize));
  if (answer.message.is_null()) events.feed("\n\n");
  take(body);
  // Some servers label newline-delimited messages as one JSON value.
  if (answer.message.is_null()) std::ranges::for_each(split(body, '\n'), take);
  return answer;
}

HttpClient::Answer HttpClient::request(const Session& session, const std::string& method, Json params,
                                       http::Headers headers) {
  if (session.revision == kModern) {
    params["_meta"] = {{meta::kProtocolVersion, kModern},
                       {meta::kClientCapabilities, Json::object()},
                       {meta::kClientInfo, implementation_info(kClientName)}};
    headers["mcp-method"] = method;
    if (params.contains("name")) headers["mcp-name"] = encode_header_value(params["name"]);
  }
  return post(session,
              {{"jsonrpc", "2.0"}, {"id", next_id_++}, {"method", method}, {"params", std::move(params)}},
              std::move(headers));
}

Json HttpClient::result_of(const Answer& answer) const {
  if (const Json& error = member(answer.message, "error"); error.is_object()) {
    const Json& number = member(error, "code");
    throw RpcError(number.is_number_integer() ? number.get<int>() : code::kInternalError,
                   text_member(error, "message"));
  }
  const Json& result = member(answer.message, "result");
  if (result.is_object()) return result;
  throw Error("use the answer of", url_.origin(),
              fmt::format("HTTP {}, with no MCP result", answer.head.status));
}

std::optional<HttpClient::Session> HttpClient::discover() {
  Session session{std::string(kModern)};
  const Answer answer = request(session, "server/discover", Json::object());
  const Json& offered = member(member(answer.message, "result"), "supportedVersions");
  if (!offered.is_array() || std::ranges::count(offered, Json(kModern)) == 0) return std::nullopt;
  learn_mirrored_arguments(session);
  return session;
}

void HttpClient::learn_mirrored_arguments(Session& session) {
  constexpr int kMaxPages = 100;
  Json params = Json::object();
  for (int page = 0; page < kMaxPages; ++page) {
    const Json result = result_of(request(session, "tools/list", params));
    for (const Json& tool : member(result, "tools")) {
      find_mirrored(member(tool, "inputSchema"), Json::json_pointer(),
                    session.mirrored[text_member(tool, "name")]);
    }
    if (!member(result, "nextCursor").is_string()) return;
    params["cursor"] = result["nextCursor"];
  }
}

HttpClient::Session HttpClient::shake_hands() {
  const Answer answer = request({}, "initialize",
                                {{"protocolVersion", kHandshakeRevisions[0]},
                                 {"capabilities", Json::object()},
                                 {"clientInfo", implementation_info(kClientName)}});
  Session session{text_member(result_of(answer), "protocolVersion"),
                  http::header(answer.head.headers, "mcp-session-id")};
  if (!is_handshake_revision(session.revision)) {
    throw Error(
        "use", url_.origin(),
        fmt::format("it speaks the unknown MCP revision {}", to_text(text_prefix(session.revision, 40))));
  }
  post(session, {{"jsonrpc", "2.0"}, {"method", "notifications/initialized"}});
  return session;
}

std::shared_ptr<const HttpClient::Session> HttpClient::session() {
  std::unique_lock lock(mutex_);
  std::shared_ptr<const Session> current = session_;
  const bool idle = Clock::now() - std::exchange(last_used_, Clock::now()) > 30s;
  // Not held while connecting: calls behind a dead server would each wait for the one before.
  lock.unlock();
  // A call is never repeated, so a session that may have expired is tried with a ping.
  if (current && idle && !current->id.empty() && request(*current, "ping", Json::object()).head.status != 200)
    current.reset();
  if (current) return current;
  auto modern = discover();
  current = std::make_shared<const Session>(modern ? std::move(*modern) : shake_hands());
  lock.lock();
  return session_ = current;
}

Json HttpClient::call_tool(const std::string& name, const Json& arguments) {
  const auto current = session();
  http::Headers headers;
  if (const auto tool = current->mirrored.find(name); tool != current->mirrored.end()) {
    for (const auto& [header, pointer] : tool->second) {
      if (!arguments.contains(pointer) || arguments[pointer].is_null()) continue;
      const Json& value = arguments[pointer];
      headers[header] = encode_header_value(value.is_string() ? value.get<std::string>() : to_text(value));
    }
  }
  const auto forget_session = [&] {
    const std::scoped_lock lock(mutex_);
    if (session_ == current) session_.reset();
  };
  Answer answer;
  try {
    answer = request(*current, "tools/call", {{"name", name}, {"arguments", arguments}}, std::move(headers));
  } catch (const Error&) {
    forget_session();
    throw;
  }
  if (answer.head.status != 200) forget_session();
  Json result = result_of(answer);
  if (member(result, "resultType") == "input_required")
    throw Error("finish the call to", url_.origin(), "it asks for input, which is not passed on");
  return result;
}

}  // namespace mcpsidecar::mcp
