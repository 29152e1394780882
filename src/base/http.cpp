#include "mcpsidecar/base/http.hpp"

#include <string>

// Before 0.44, the library percent-decodes header values, with a call that this overload fits better than its
// own.
namespace httplib {
inline std::string decode_path_component(std::string& header_value) { return header_value; }
}  // namespace httplib

#define CPPHTTPLIB_OPENSSL_SUPPORT
#define CPPHTTPLIB_LISTEN_BACKLOG 512
#define CPPHTTPLIB_EXPECT_100_THRESHOLD 0
#define CPPHTTPLIB_KEEPALIVE_TIMEOUT_CHECK_INTERVAL_USECOND 100000
#include <fcntl.h>
#include <fmt/format.h>
#include <httplib.h>

#include <algorithm>
#include <condition_variable>
#include <future>
#include <mutex>
#include <stop_token>
#include <thread>
#include <utility>

#include "mcpsidecar/base/error.hpp"
#include "mcpsidecar/base/fd.hpp"
#include "mcpsidecar/base/tasks.hpp"
#include "mcpsidecar/base/text.hpp"

namespace mcpsidecar::http {
namespace {

using namespace std::chrono_literals;

// nullopt if a value has a control character.
std::optional<Headers> checked(const httplib::Headers& received) {
  Headers headers;
  for (auto [name, value] : received) {
    std::ranges::replace(value, '\t', ' ');
    if (has_control_characters(value)) return std::nullopt;
    const auto [entry, fresh] = headers.try_emplace(lower(name), value);
    if (!fresh) entry->second += ", " + value;
  }
  return headers;
}

class ThreadPerConnection final : public httplib::TaskQueue {
 public:
  explicit ThreadPerConnection(size_t limit) : limit_(limit) {}

  bool enqueue(std::function<void()> serve) override {
    const std::scoped_lock lock(mutex_);
    if (running_ >= limit_) return false;
    try {
      std::thread([this, serve = std::move(serve)] { run(serve); }).detach();
    } catch (const std::system_error&) {
      return false;
    }
    ++running_;
    return true;
  }

  void shutdown() override {
    std::unique_lock lock(mutex_);
    ended_.wait(lock, [this] { return running_ == 0; });
  }

 private:
  void run(const std::function<void()>& serve) {
    serve();
    const std::scoped_lock lock(mutex_);
    --running_;
    ended_.notify_all();
  }

  size_t limit_;
  size_t running_ = 0;
  std::mutex mutex_;
  std::condition_variable ended_;
};

std::unique_ptr<httplib::Server> make_server(const std::optional<TlsIdentity>& tls) {
  if (!tls) return std::make_unique<httplib::Server>();
  httplib::SSLServer::PemMemory pem{};
  pem.cert_pem = tls->certificate_pem.c_str();
  pem.cert_pem_len = tls->certificate_pem.size();
  pem.key_pem = tls->key_pem.c_str();
  pem.key_pem_len = tls->key_pem.size();
  return std::make_unique<httplib::SSLServer>(pem);
}

// A request, and the thread that answers it if the handler put that off.
struct Pending {
  Request request;
  std::shared_ptr<Stream> stream;
  std::future<void> answered;

  ~Pending() {
    if (stream) stream->abandon();
    if (answered.valid()) answered.wait();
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

// The library would take a form or a multipart body apart, so it isn't shown the type.
constexpr const char* kHiddenType = "content-type:";

void answer(const Server::Handler& handler, const httplib::Request& in, httplib::Response& out) {
  auto headers = checked(in.headers);
  const auto pending = std::make_shared<Pending>();
  if (headers) {
    if (auto type = headers->extract(kHiddenType)) (*headers)["content-type"] = std::move(type.mapped());
    for (const char* added : {"remote_addr", "remote_port", "local_addr", "local_port"})
      headers->erase(added);
    pending->request = {in.method, in.target, std::move(*headers),
                        std::move(const_cast<std::string&>(in.body))};
  }
  Response response =
      headers ? handler(pending->request) : plain_response(400, "a header has a control character");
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

void route_everything(httplib::Server& server, Server::Handler handler) {
  // The library matches plain routes as regular expressions, which a long path can make overflow the stack.
  // So every request is renamed to fit one parameter route, and the handler reads the target as it was sent.
  server.set_pre_routing_handler([](const httplib::Request& request, httplib::Response& /*response*/) {
    auto& editable = const_cast<httplib::Request&>(request);
    editable.path = "/all";
    editable.ranges.clear();
    while (auto type = editable.headers.extract("Content-Type")) {
      type.key() = kHiddenType;
      editable.headers.insert(std::move(type));
    }
    return httplib::Server::HandlerResponse::Unhandled;
  });
  const httplib::Server::Handler serve = [handler = std::move(handler)](const auto& in, auto& out) {
    answer(handler, in, out);
  };
  const std::string all = "/:all";
  server.Get(all, serve)
      .Post(all, serve)
      .Put(all, serve)
      .Patch(all, serve)
      .Delete(all, serve)
      .Options(all, serve);
}

}  // namespace

std::string header(const Headers& headers, const std::string& name) {
  const auto found = headers.find(name);
  return found == headers.end() ? std::string() : found->second;
}

Response plain_response(int status, std::string_view line) {
  return {status, {{"content-type", "text/plain; charset=utf-8"}}, fmt::format("{}\n", line)};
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
  server.set_tcp_nodelay(true).set_payload_max_length(options.max_body);
  // Longer than clients keep an idle connection, so that it is they who close it.
  server.set_keep_alive_timeout(120s).set_keep_alive_max_count(SIZE_MAX);
  server.set_read_timeout(10s).set_write_timeout(30s);
  route_everything(server, std::move(handler));

  errno = 0;
  if (options.port == 0) state_->port = server.bind_to_any_port(options.host);
  if (options.port != 0 && server.bind_to_port(options.host, options.port)) state_->port = options.port;
  if (state_->port <= 0) {
    throw system_error("listen on", Authority{options.host, options.port}.text(),
                       errno != 0 ? errno : EADDRNOTAVAIL);
  }
  state_->acceptor = std::thread([&server] { server.listen_after_bind(); });
  server.wait_until_ready();
}

Server::~Server() {
  state_->server->stop();
  state_->acceptor.join();
}

std::uint16_t Server::port() const { return static_cast<std::uint16_t>(state_->port); }

namespace {

// The library's own stop() can't interrupt a connect or a handshake, so this keeps a copy of its socket.
class Connection {
 public:
  Connection(const Url& origin, const ClientOptions& options) : client(origin.origin()) {
    client.set_keep_alive(true);
    client.set_tcp_nodelay(true);
    client.set_path_encode(false);
    client.set_socket_options([this](int socket) { keep(Fd(::fcntl(socket, F_DUPFD_CLOEXEC, 0))); });
    if (origin.tls) client.load_ca_cert_store(options.ca_bundle_pem.data(), options.ca_bundle_pem.size());
    if (options.proxy) client.set_proxy(options.proxy->host, options.proxy->port);
    if (options.proxy && !options.proxy->user_info.empty()) {
      const auto [user, password] = split_once(options.proxy->user_info, ':');
      client.set_proxy_basic_auth(percent_decoded(user), percent_decoded(password));
    }
  }

  void limit(Milliseconds idle, Deadline deadline) {
    const Milliseconds left =
        deadline == kNever ? idle : std::max(std::chrono::ceil<Milliseconds>(deadline - Clock::now()), 1ms);
    client.set_connection_timeout(std::min<Milliseconds>({idle, left, 15s}));
    client.set_read_timeout(std::min(idle, left));
    client.set_write_timeout(std::min(idle, left));
    client.set_max_timeout(deadline == kNever ? 0ms : left);
  }

  void keep(Fd socket) {
    const std::scoped_lock lock(mutex_);
    socket_ = std::move(socket);
  }

  void cut() {
    const std::scoped_lock lock(mutex_);
    if (socket_) ::shutdown(socket_.get(), SHUT_RDWR);
  }

  httplib::Client client;

 private:
  std::mutex mutex_;
  Fd socket_;
};

httplib::Request outgoing(const Request& request, const Patience& patience) {
  httplib::Request out;
  out.method = request.method;
  out.path = request.target;
  out.start_time_ = patience.deadline == kNever ? out.start_time_ : Clock::now();
  for (const auto& [name, value] : request.headers) out.set_header(name, value);
  if (request.body.empty()) return out;
  // The library sends a request again if the peer closes just after it. A body that is given once stops that.
  out.content_length_ = request.body.size();
  out.content_provider_ = [&, given = std::make_shared<bool>()](size_t /*offset*/, size_t /*length*/,
                                                                httplib::DataSink& sink) {
    return !patience.is_over() && !std::exchange(*given, true) &&
           sink.write(request.body.data(), request.body.size());
  };
  return out;
}

}  // namespace

struct Client::State {
  Url origin;
  ClientOptions options;
  std::mutex mutex;
  std::vector<std::unique_ptr<Connection>> idle;

  std::unique_ptr<Connection> take() {
    if (const std::scoped_lock lock(mutex); !idle.empty()) {
      auto connection = std::move(idle.back());
      idle.pop_back();
      return connection;
    }
    return std::make_unique<Connection>(origin, options);
  }

  // Worth keeping even with its socket closed: it holds the parsed certificates.
  void put_back(std::unique_ptr<Connection> connection) {
    constexpr size_t kMaxIdle = 16;
    if (connection->client.is_socket_open() == 0) connection->keep({});
    const std::scoped_lock lock(mutex);
    if (idle.size() < kMaxIdle) idle.push_back(std::move(connection));
  }
};

Client::Client(Url origin, ClientOptions options) : state_(std::make_unique<State>()) {
  state_->origin = std::move(origin);
  state_->options = std::move(options);
}

Client::~Client() = default;

Response Client::send(const Request& request, const Patience& patience, const BodyReader& reader) {
  Response head{.status = 0};
  bool reader_stopped = false;
  Deadline heard = Clock::now();
  const auto pass = [&](std::string_view bytes) {
    if (patience.is_over()) return false;
    reader_stopped = !reader(head, bytes);
    heard = Clock::now();
    return !reader_stopped;
  };
  httplib::Request out = outgoing(request, patience);
  out.response_handler = [&](const httplib::Response& in) {
    const auto headers = checked(in.headers);
    if (headers) head = {in.status, *headers};
    return headers && pass({});
  };
  out.content_receiver = [&](const char* bytes, size_t size, size_t /*offset*/, size_t /*total*/) {
    return pass({bytes, size});
  };

  auto connection = state_->take();
  const Milliseconds idle = state_->options.idle_timeout;
  connection->limit(idle, patience.deadline);
  httplib::Response in;
  auto failure = httplib::Error::Success;
  bool whole = false;
  if (const std::stop_callback cut(patience.stop, [&] { connection->cut(); }); !patience.is_over())
    whole = connection->client.send(out, in, failure) && failure == httplib::Error::Success;
  // The library shows no handler the head of a response that can have no body.
  if (whole && head.status == 0) out.response_handler(in);
  if (reader_stopped || (whole && head.status != 0 && !patience.stop.stop_requested())) {
    state_->put_back(std::move(connection));
    return head;
  }

  const std::string origin = state_->origin.origin();
  if (patience.stop.stop_requested() || Clock::now() + 10ms >= patience.deadline)
    patience.give_up("reach", origin);
  using Failure = httplib::Error;
  const std::string cause = httplib::to_string(failure);
  if (failure == Failure::ProxyConnection && in.status > 0)
    throw Unsent("reach", origin, fmt::format("the proxy answered {}", in.status));
  for (const Failure early :
       {Failure::Connection, Failure::ConnectionTimeout, Failure::ProxyConnection, Failure::SSLConnection,
        Failure::SSLServerVerification, Failure::SSLServerHostnameVerification}) {
    if (failure == early) throw Unsent("reach", origin, cause);
  }
  if (Clock::now() + 10ms >= heard + idle)
    throw Error("reach", origin, "it sent nothing for " + format_duration(idle));
  throw Error("reach", origin,
              in.status > 0 && head.status == 0 ? "a response header has a control character" : cause);
}

}  // namespace mcpsidecar::http
