#include <fmt/format.h>

#include <future>
#include <thread>
#include <utility>

#include "library.hpp"
#include "mcpsidecar/base/request_error.hpp"
#include "mcpsidecar/base/tasks.hpp"

namespace mcpsidecar::http {
namespace {

using namespace std::chrono_literals;

struct ThreadPerConnection final : httplib::TaskQueue {
  explicit ThreadPerConnection(size_t limit) : connections(limit) {}
  bool enqueue(std::function<void()> serve) override { return connections.serve(std::move(serve)); }
  void shutdown() override { connections.close(); }

  Connections connections;
};

std::unique_ptr<httplib::Server> make_server(const std::optional<TlsIdentity>& tls) {
  if (!tls) return std::make_unique<httplib::Server>();
  httplib::SSLServer::PemMemory pem{};
  pem.cert_pem = tls->certificate_pem.c_str();
  pem.cert_pem_len = tls->certificate_pem.size();
  pem.key_pem = tls->key_pem.c_str();
  pem.key_pem_len = tls->key_pem.size();
  auto server = std::make_unique<httplib::SSLServer>(pem);
  if (!server->is_valid())
    throw Error("use", "the TLS certificate and key", "they are not PEM, or don't belong together");
  return server;
}

// A request, and the thread that answers it if the handler put that off.
struct Pending {
  Connection& connection = *Connection::current;
  Request request;
  std::shared_ptr<Stream> stream;
  std::future<void> answered;

  Pending() { connection.idle_since = kNever; }
  ~Pending() {
    if (stream) stream->abandon();
    if (answered.valid()) answered.wait();
    connection.idle_since = Clock::now();
  }

  Response await_head(Response& deferred, const std::function<bool()>& client_has_gone) {
    stream = std::make_shared<Stream>();
    const auto work =
        std::make_shared<std::packaged_task<void()>>([this, given = std::move(deferred.later)]() mutable {
          // What it holds must go before the request does.
          const auto later = std::exchange(given, nullptr);
          try {
            stream->finish(later(stream), false);
          } catch (const std::exception&) {
            stream->finish(plain_response(500, "the request failed"), true);
          }
        });
    // One for each connection. The library compiles regular expressions anew on each thread that is a client.
    thread_local Tasks worker(1);
    auto ended = work->get_future();
    worker.run([work] { (*work)(); });
    answered = std::move(ended);
    for (;;) {
      if (auto head = stream->take_head()) return std::move(*head);
      if (client_has_gone()) stream->abandon();
    }
  }

  // The library looks at the client before each call.
  [[nodiscard]] bool pass_piece(httplib::DataSink& sink) const {
    const Stream::Piece piece = stream->take_piece();
    if (!piece.bytes.empty() && !sink.write(piece.bytes.data(), piece.bytes.size())) return false;
    if (piece.last && !piece.broken) sink.done();
    return !piece.broken;
  }
};

void read_body(const Request& request, const httplib::ContentReader* reader, Bytes limit,
               const Request::Sink& sink) {
  constexpr Bytes kSlowest = 16 * kKiB;  // a second
  const auto too_large = [&] {
    return RequestError(413, "too_large", "the body may be at most " + format_size(limit));
  };
  const auto too_slow = [] {
    return RequestError(408, "too_slow", "the body stalled, or came slower than 16 KiB a second");
  };
  if (parse_unsigned(header(request.headers, "content-length")) > limit) throw too_large();
  if (reader == nullptr) return;
  Bytes size = 0;
  // Only the time spent waiting for the client counts against it.
  Clock::duration waited{};
  Deadline asked = Clock::now();
  std::exception_ptr failure;
  const bool whole = (*reader)([&](const char* bytes, size_t count) {
    try {
      waited += Clock::now() - asked;
      size += count;
      if (size > limit) throw too_large();
      if (waited > kClientPatience + std::chrono::seconds(size / kSlowest)) throw too_slow();
      sink({bytes, count});
      asked = Clock::now();
    } catch (const std::exception&) {
      failure = std::current_exception();
    }
    return !failure;
  });
  if (failure) std::rethrow_exception(failure);
  if (whole) return;
  // The library also waits after a chunk size that is no size.
  if (Clock::now() - asked > kClientPatience - 1s && request.headers.contains("content-length"))
    throw too_slow();
  throw RequestError(400, "bad_body", "the body is cut short, compressed or badly framed");
}

class Socket final : public WebSocket {
 public:
  explicit Socket(httplib::ws::WebSocket& socket) : socket_(socket) {}

  std::optional<Message> receive() override {
    Message message;
    const auto kind = socket_.read(message.bytes);
    message.binary = kind == httplib::ws::Binary;
    return kind == httplib::ws::Fail ? std::nullopt : std::optional(std::move(message));
  }

  bool send(const std::string& text) override {
    Connection* const before = std::exchange(Connection::current, &connection_);
    const bool sent = socket_.send(text);
    Connection::current = before;
    return sent;
  }

  // The library's own close() would read, and so does the thread in receive().
  void close() override { connection_.send("\x88\x02\x03\xe8"); }
  void cut() override { connection_.cut(); }

 private:
  httplib::ws::WebSocket& socket_;
  Connection& connection_ = *Connection::current;
};

// The library would take a form or a multipart body apart, so it isn't shown the type.
constexpr const char* kHiddenType = "content-type:";

// The handler agrees to an upgrade before the library makes it.
thread_local std::function<void(WebSocket&)> agreed_upgrade;

class Router {
 public:
  Router(ServerOptions options, Server::Handler handler)
      : options_(std::move(options)), handler_(std::move(handler)) {}

  void answer(const httplib::Request& in, httplib::Response& out,
              const httplib::ContentReader* reader) const {
    const auto pending = std::make_shared<Pending>();
    Response response = respond(in, reader, pending->request);
    if (response.take_over) {
      const std::shared_ptr<void> ending(nullptr, [&](void* /*none*/) { pending->connection.cut(); });
      return response.take_over(pending->connection.socket.get());
    }
    if (response.upgrade) {
      // The handler may have kept a reference to the request.
      agreed_upgrade = [pending, upgrade = std::move(response.upgrade)](WebSocket& socket) {
        upgrade(socket);
      };
      return;
    }
    if (response.later) response = pending->await_head(response, in.is_connection_closed);
    out.status = response.status;
    if (pending->stream && pending->stream->is_open()) {
      const auto type = response.headers.extract("content-type");
      out.set_chunked_content_provider(
          type ? type.mapped() : "application/octet-stream",
          [pending](size_t /*offset*/, httplib::DataSink& sink) { return pending->pass_piece(sink); });
    }
    for (const auto& [name, value] : response.headers) out.set_header(name, value);
    out.body = std::move(response.body);
  }

  // The library matches plain routes as regular expressions, which a long path can make overflow the stack.
  // So every request is renamed to fit one parameter route, and the handler reads the target as it was sent.
  bool before_routing(httplib::Request& request, httplib::Response& response) const {
    request.path = "/all";
    request.ranges.clear();
    // After its answer, the library would drain a body of no stated length, and so swallow the next request.
    if (httplib::detail::expect_content(request) && !request.has_header("Content-Length") &&
        !request.has_header("Transfer-Encoding"))
      request.set_header("Content-Length", "0");
    while (auto type = request.headers.extract("Content-Type")) {
      type.key() = kHiddenType;
      request.headers.insert(std::move(type));
    }
    if (!httplib::detail::is_websocket_upgrade(request)) return false;
    agreed_upgrade = nullptr;
    answer(request, response, nullptr);
    if (agreed_upgrade) return false;
    // The library frames no answer to an upgrade, and the client would wait for the connection to end.
    if (!response.is_chunked_content_provider_)
      response.set_header("Content-Length", std::to_string(response.body.size()));
    return true;
  }

 private:
  Response respond(const httplib::Request& in, const httplib::ContentReader* reader, Request& request) const {
    auto headers = checked(in.headers);
    if (!headers) return plain_response(400, "a header has a control character");
    if (auto type = headers->extract(kHiddenType)) (*headers)["content-type"] = std::move(type.mapped());
    for (const char* added : {"remote_addr", "remote_port", "local_addr", "local_port"})
      headers->erase(added);
    request = {in.method, in.target, std::move(*headers)};
    request.wants_upgrade = httplib::detail::is_websocket_upgrade(in);
    request.read_body = [&request, reader](Bytes limit, const Request::Sink& sink) {
      read_body(request, reader, limit, sink);
    };
    try {
      if (!options_.streams_bodies) request.body = request.whole_body(options_.max_body);
    } catch (const RequestError& error) {
      return plain_response(error.status, error.what());
    }
    return handler_(request);
  }

  ServerOptions options_;
  Server::Handler handler_;
};

void route_everything(httplib::Server& server, const std::shared_ptr<const Router>& router) {
  using Verdict = httplib::Server::HandlerResponse;
  server.set_pre_routing_handler([router](const httplib::Request& request, httplib::Response& response) {
    return router->before_routing(const_cast<httplib::Request&>(request), response) ? Verdict::Handled
                                                                                    : Verdict::Unhandled;
  });
  const httplib::Server::Handler bare = [router](const auto& in, auto& out) {
    router->answer(in, out, nullptr);
  };
  const httplib::Server::HandlerWithContentReader with_body =
      [router](const auto& in, auto& out, const auto& reader) { router->answer(in, out, &reader); };
  const std::string all = "/:all";
  server.Get(all, bare).Options(all, bare).Post(all, bare).Put(all, bare).Patch(all, bare).Delete(all, bare);
  server.Post(all, with_body).Put(all, with_body).Patch(all, with_body).Delete(all, with_body);
  server.WebSocket(all, [](const httplib::Request& /*request*/, httplib::ws::WebSocket& upgraded) {
    Socket socket(upgraded);
    std::exchange(agreed_upgrade, nullptr)(socket);
  });
}

}  // namespace

std::string Request::whole_body(Bytes limit) const {
  std::string whole;
  read_body(limit, [&](std::string_view bytes) { whole += bytes; });
  return whole;
}

struct Server::State {
  std::unique_ptr<httplib::Server> server;
  int port = 0;
  std::thread acceptor;
};

Server::Server(const ServerOptions& options, Handler handler) : state_(std::make_unique<State>()) {
  state_->server = make_server(options.tls);
  httplib::Server& server = *state_->server;
  server.new_task_queue = [limit = options.max_connections] { return new ThreadPerConnection(limit); };
  // The default, SO_REUSEPORT, would let a second server share the port in silence.
  server.set_socket_options([](int socket) {
    const int on = 1;
    ::setsockopt(socket, SOL_SOCKET, SO_REUSEADDR, &on, sizeof on);
  });
  // read_body has the limits.
  server.set_tcp_nodelay(true).set_payload_max_length(SIZE_MAX / 2).set_websocket_ping_interval(0);
  // Longer than clients keep an idle connection, so that it is they who close it.
  server.set_keep_alive_timeout(120s).set_keep_alive_max_count(SIZE_MAX);
  server.set_read_timeout(kClientPatience).set_write_timeout(30s);
  route_everything(server, std::make_shared<const Router>(options, std::move(handler)));

  errno = 0;
  if (options.port == 0) state_->port = server.bind_to_any_port(options.host);
  if (options.port != 0 && server.bind_to_port(options.host, options.port)) state_->port = options.port;
  if (state_->port <= 0)
    throw system_error("listen on", Authority{options.host, options.port}.text(),
                       errno != 0 ? errno : EADDRNOTAVAIL);
  state_->acceptor = std::thread([&server] { server.listen_after_bind(); });
  server.wait_until_ready();
}

Server::~Server() {
  state_->server->stop();
  state_->acceptor.join();
}

std::uint16_t Server::port() const { return static_cast<std::uint16_t>(state_->port); }

}  // namespace mcpsidecar::http
