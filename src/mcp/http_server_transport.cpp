#include <fmt/format.h>

#include <algorithm>
#include <atomic>

#include <nlohmann/json.hpp>

#include "mcpsidecar/base/cidr.hpp"
#include "mcpsidecar/base/scope_guard.hpp"
#include "mcpsidecar/base/text.hpp"
#include "mcpsidecar/crypto/hash.hpp"
#include "mcpsidecar/mcp/heartbeat.hpp"
#include "mcpsidecar/mcp/message_text.hpp"
#include "mcpsidecar/mcp/server_transports.hpp"

namespace mcpsidecar::mcp {
namespace {

using StreamPointer = std::shared_ptr<http::Stream>;

constexpr size_t kMaxSessions = 1024;
// Well below the server's connections, so that requests always get through.
constexpr int kMaxStreams = 64;

http::Response json_response(int status, const Json& message) {
  return {status, {{"content-type", "application/json"}}, message_text(message)};
}

http::Response refusal(int status, std::string why, const http::Headers& headers = {}) {
  http::Response response =
      json_response(status, error_message(nullptr, RpcError(code::kInvalidRequest, std::move(why))));
  response.headers.insert(headers.begin(), headers.end());
  if (status == 429 || status == 503) response.headers["retry-after"] = "5";
  return response;
}

std::optional<http::Response> check(const http::Request& request, const HttpEndpoint& endpoint) {
  if (const auto name = http::foreign_header(request.headers, endpoint.hosts, endpoint.local_pages))
    return refusal(403, fmt::format("This {} is not allowed", *name));
  if (!endpoint.admits(request)) {
    return refusal(401, "A valid bearer token is needed", {{"www-authenticate", "Bearer"}});
  }
  if (request.path() != endpoint.path && request.path() != endpoint.path + "/")
    return refusal(404, "MCP is served at " + endpoint.path);
  if (request.method != "POST") {
    const bool for_session =
        (request.method == "GET" || request.method == "DELETE") && request.headers.contains("mcp-session-id");
    if (for_session && http::header(request.headers, "mcp-protocol-version") != kModern) return std::nullopt;
    return refusal(405, "Only POST is served outside a session", {{"allow", "POST"}});
  }
  return std::nullopt;
}

std::string event_of(const Json& message) {
  return fmt::format("event: message\ndata: {}\n\n", message_text(message));
}

MessageSink outlet_to(const StreamPointer& stream) {
  return [stream](const Json& message) {
    open_events(*stream);
    stream->offer(event_of(message));
  };
}

class HttpTransport {
 public:
  HttpTransport(Service& service, HttpEndpoint endpoint)
      : service_(service), server_(service), endpoint_(std::move(endpoint)) {}

  http::Response handle(const http::Request& request) {
    if (auto refused = check(request, endpoint_)) return std::move(*refused);
    std::shared_ptr<MemoryBudget::Reservation> memory;
    try {
      memory = admit(request);
    } catch (const RequestError& error) {
      service_.unreadable(error.what());
      return refusal(error.status, error.what());
    }
    const bool modern = http::header(request.headers, "mcp-protocol-version") == kModern;
    const std::string id = modern ? "" : http::header(request.headers, "mcp-session-id");
    const auto session = id.empty() ? std::make_shared<Session>() : find(id, request.method == "DELETE");
    if (!session) return refusal(404, "This session has ended: send initialize without its id");
    if (request.method == "GET")
      return with_stream_slot(
          [this, session](const StreamPointer& stream) { return hold(*session, stream); });
    if (request.method == "DELETE") {
      session->close();
      return {200};
    }

    Accepted accepted = server_.accept(request.body, {session, &request.headers, memory});
    if (accepted.endless) {
      // A stream may stay open for ever, so it must not keep other requests waiting for memory.
      constexpr Bytes kMaxParsedListen = 256 * kKiB;
      if (memory->size() > kMaxParsedListen)
        return refusal(413,
                       "A subscription may take at most " + format_size(kMaxParsedListen) + " once parsed");
      memory->shrink_to(0);
    }
    if (accepted.quick) {
      http::Response response = plain(accepted.answer({}));
      if (id.empty() && session->terms().listener) response.headers["mcp-session-id"] = keep(session);
      return response;
    }
    const bool streams = contains(lower(http::header(request.headers, "accept")), "text/event-stream");
    const bool endless = accepted.endless;
    auto later = [this, accepted = std::move(accepted), streams](const StreamPointer& stream) {
      return answer(accepted, stream, streams);
    };
    return endless ? with_stream_slot(std::move(later)) : http::Response{.later = std::move(later)};
  }

 private:
  struct Kept {
    std::shared_ptr<Session> session;
    Deadline used;
  };

  // Checks a POST's body, and waits until there is memory to parse it.
  std::shared_ptr<MemoryBudget::Reservation> admit(const http::Request& request) {
    if (request.method != "POST") return nullptr;
    if (!lower(http::header(request.headers, "content-type")).starts_with("application/json"))
      throw RequestError(415, "bad_type", "Content-Type must be application/json");
    if (request.body.size() > kMaxRequestSize)
      throw RequestError(413, "too_large", "A message may be at most " + format_size(kMaxRequestSize));
    // A body over the limit needs no reservation, since it is refused without being parsed.
    const Bytes size = parsed_size(request.body);
    return std::make_shared<MemoryBudget::Reservation>(parsed_, size > kMaxParsedRequest ? 0 : size);
  }

  static http::Response plain(const Reply& reply) {
    return reply.message ? json_response(reply.http_status, *reply.message) : http::Response{202};
  }

  http::Response answer(const Accepted& accepted, const StreamPointer& stream, bool streams) {
    std::optional<Heartbeat::Subscription> beating;
    if (streams) beating.emplace(heartbeat_, *stream);
    const Reply reply = accepted.answer({streams ? outlet_to(stream) : MessageSink(), stream->gone()});
    // Before the form of the response is chosen, since a heartbeat opens the stream.
    beating.reset();
    // A request that was cancelled gets a stream with no response in it.
    if (streams && !reply.message && reply.http_status == 200) open_events(*stream);
    if (!stream->is_open()) return plain(reply);
    return {.body = reply.message ? event_of(*reply.message) : ""};
  }

  http::Response hold(Session& session, const StreamPointer& stream) {
    std::stop_source over;
    const auto end = [&] { over.request_stop(); };
    const std::stop_callback replaced(session.connect(outlet_to(stream)), end);
    const std::stop_callback gone(stream->gone(), end);
    open_events(*stream);
    const Heartbeat::Subscription beating(heartbeat_, *stream);
    while (Timeout{.stop = over.get_token()}.sleep(std::chrono::hours(1))) {
    }
    return {};
  }

  http::Response with_stream_slot(std::function<http::Response(const StreamPointer&)> later) {
    const auto slot = shared_scope_guard([this] { --streams_; });
    if (++streams_ > kMaxStreams)
      return refusal(429, fmt::format("{} streams are already open", kMaxStreams));
    return {.later = [slot, later = std::move(later)](const StreamPointer& stream) { return later(stream); }};
  }

  std::shared_ptr<Session> find(const std::string& id, bool forget) {
    const std::scoped_lock lock(mutex_);
    const auto found = sessions_.find(id);
    if (found == sessions_.end()) return nullptr;
    found->second.used = Clock::now();
    return forget ? sessions_.extract(found).mapped().session : found->second.session;
  }

  std::string keep(std::shared_ptr<Session> session) {
    const std::scoped_lock lock(mutex_);
    if (sessions_.size() >= kMaxSessions) {
      // A session with an open stream or call is evicted last.
      const auto stalest = std::ranges::min_element(sessions_, {}, [](const auto& entry) {
        return std::pair(entry.second.session.use_count() > 1, entry.second.used);
      });
      sessions_.extract(stalest).mapped().session->close();
    }
    return sessions_.emplace(random_hex(16), Kept{std::move(session), Clock::now()}).first->first;
  }

  Service& service_;
  MemoryBudget parsed_{kMaxParsedRequest};
  Server server_;
  HttpEndpoint endpoint_;
  Heartbeat heartbeat_;
  std::atomic<int> streams_{0};
  std::mutex mutex_;
  std::map<std::string, Kept> sessions_;
};

}  // namespace

bool HttpEndpoint::admits(const http::Request& request) const {
  return !http::foreign_header(request.headers, hosts, local_pages) &&
         (token.empty() || secrets_equal(http::bearer_token(request.headers), token));
}

http::Server::Handler http_handler(Service& service, HttpEndpoint endpoint) {
  return [transport = std::make_shared<HttpTransport>(service, std::move(endpoint))](
             const http::Request& request) { return transport->handle(request); };
}

}  // namespace mcpsidecar::mcp
