#include "mcpsidecar/base/http.hpp"

#define CPPHTTPLIB_OPENSSL_SUPPORT
#define CPPHTTPLIB_LISTEN_BACKLOG 512
#define CPPHTTPLIB_EXPECT_100_THRESHOLD 0
#define CPPHTTPLIB_KEEPALIVE_TIMEOUT_CHECK_INTERVAL_USECOND 100000
#include <fmt/format.h>
#include <httplib.h>

#include <algorithm>
#include <condition_variable>
#include <mutex>
#include <thread>
#include <utility>

#include "mcpsidecar/base/error.hpp"
#include "mcpsidecar/base/text.hpp"

namespace mcpsidecar::http {
namespace {

using namespace std::chrono_literals;

// nullopt if a value has a control character, which percent-decoding can produce.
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

void route_everything(httplib::Server& server, Server::Handler handler) {
  // The library matches plain routes as regular expressions, which a long path can make overflow the stack.
  // So every request is renamed to fit one parameter route, and the handler reads the target as it was sent.
  server.set_pre_routing_handler([](const httplib::Request& request, httplib::Response& /*response*/) {
    auto& editable = const_cast<httplib::Request&>(request);
    editable.path = "/all";
    editable.ranges.clear();
    return httplib::Server::HandlerResponse::Unhandled;
  });
  const httplib::Server::Handler serve = [handler = std::move(handler)](const auto& in, auto& out) {
    const auto headers = checked(in.headers);
    Response response = headers ? handler({in.method, in.target, *headers, in.body})
                                : plain_response(400, "a header has a control character");
    out.status = response.status;
    for (const auto& [name, value] : response.headers) out.set_header(name, value);
    out.body = std::move(response.body);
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

bool header_is(std::string_view received, const std::string& sent) {
  return received == sent || received == httplib::decode_path_component(sent);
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

struct Client::State {
  Url origin;
  ClientOptions options;
  std::mutex mutex;
  std::vector<std::unique_ptr<httplib::Client>> idle;

  std::unique_ptr<httplib::Client> take() {
    if (const std::scoped_lock lock(mutex); !idle.empty()) {
      auto connection = std::move(idle.back());
      idle.pop_back();
      return connection;
    }
    auto connection = std::make_unique<httplib::Client>(origin.origin());
    connection->set_keep_alive(true);
    connection->set_tcp_nodelay(true);
    connection->set_path_encode(false);
    connection->set_connection_timeout(std::min<Milliseconds>(options.timeout, 15s));
    connection->set_read_timeout(options.timeout);
    connection->set_write_timeout(options.timeout);
    connection->set_max_timeout(options.timeout);
    if (origin.tls)
      connection->load_ca_cert_store(options.ca_bundle_pem.data(), options.ca_bundle_pem.size());
    if (options.proxy) connection->set_proxy(options.proxy->host, options.proxy->port);
    if (options.proxy && !options.proxy->user_info.empty()) {
      const auto [user, password] = split_once(options.proxy->user_info, ':');
      connection->set_proxy_basic_auth(httplib::decode_path_component(std::string(user)),
                                       httplib::decode_path_component(std::string(password)));
    }
    return connection;
  }

  void put_back(std::unique_ptr<httplib::Client> connection) {
    constexpr size_t kMaxIdle = 8;
    const std::scoped_lock lock(mutex);
    if (idle.size() < kMaxIdle) idle.push_back(std::move(connection));
  }
};

Client::Client(Url origin, ClientOptions options) : state_(std::make_unique<State>()) {
  state_->origin = std::move(origin);
  state_->options = std::move(options);
}

Client::~Client() = default;

Response Client::send(const Request& request, const BodyReader& reader) {
  httplib::Request out;
  out.method = request.method;
  out.path = request.target;
  for (const auto& [name, value] : request.headers) out.set_header(name, value);
  // The library sends a request again if the peer closes just after it. A body that is given once stops that.
  bool body_given = false;
  out.content_length_ = request.body.size();
  out.content_provider_ = [&](size_t /*offset*/, size_t /*length*/, httplib::DataSink& sink) {
    return !std::exchange(body_given, true) && sink.write(request.body.data(), request.body.size());
  };
  out.set_header("Content-Length", std::to_string(request.body.size()));

  Response head{.status = 0};
  bool reader_stopped = false;
  out.response_handler = [&](const httplib::Response& in) {
    const auto headers = checked(in.headers);
    if (headers) head = {in.status, *headers, {}};
    return headers.has_value();
  };
  out.content_receiver = [&](const char* bytes, size_t size, size_t /*offset*/, size_t /*total*/) {
    reader_stopped = !reader(head, {bytes, size});
    return !reader_stopped;
  };

  auto connection = state_->take();
  httplib::Response in;
  auto failure = httplib::Error::Success;
  const auto started = std::chrono::steady_clock::now();
  const bool whole = connection->send(out, in, failure) && failure == httplib::Error::Success;
  if (whole || reader_stopped) {
    // Kept even where stopping closed its socket: it holds the parsed certificates.
    state_->put_back(std::move(connection));
    head.status = in.status;
    return head;
  }

  std::string cause = httplib::to_string(failure);
  if (failure == httplib::Error::Canceled) cause = "a response header has a control character";
  if (failure == httplib::Error::ProxyConnection && in.status > 0)
    cause = fmt::format("the proxy answered {}", in.status);
  if (std::chrono::steady_clock::now() - started >= state_->options.timeout - 10ms) {
    cause = "no answer within " + format_duration(state_->options.timeout);
  }
  throw Error("reach", state_->origin.origin(), cause);
}

}  // namespace mcpsidecar::http
