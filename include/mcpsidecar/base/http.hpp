#pragma once

#include <condition_variable>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <stop_token>
#include <string>
#include <string_view>
#include <vector>

#include "mcpsidecar/base/patience.hpp"
#include "mcpsidecar/base/units.hpp"
#include "mcpsidecar/base/url.hpp"

// HTTP/1.1 over cpp-httplib, which only the server's and the client's source include.
namespace mcpsidecar::http {

// Names are lower case. A repeated header's values are joined with commas. No value has a control character.
using Headers = std::map<std::string, std::string>;

std::string header(const Headers& headers, const std::string& name);

// Empty if there is none.
std::string bearer_token(const Headers& headers);
// "Host" or "Origin", if that names neither loopback nor one of `hosts`. This stops DNS rebinding, and pages
// of other sites. "*" allows any Host.
std::optional<std::string> foreign_header(const Headers& headers, const std::vector<std::string>& hosts);

struct Request {
  using Sink = std::function<void(std::string_view)>;
  std::string method;
  // Path and query, as sent.
  std::string target;
  Headers headers;
  std::string body;

  bool wants_upgrade = false;
  // On a server that `streams_bodies`, the handler itself may call one of these two, once. They throw a
  // RequestError for a body that is too large or too slow.
  std::function<void(Bytes limit, const Sink&)> read_body;
  [[nodiscard]] std::string whole_body(Bytes limit) const;

  [[nodiscard]] std::string_view path() const { return std::string_view(target).substr(0, target.find('?')); }
};

class Stream;

// One thread may receive while one other sends.
class WebSocket {
 public:
  struct Message {
    std::string bytes;
    bool binary = false;
  };

  virtual ~WebSocket() = default;
  // nullopt once it has closed.
  virtual std::optional<Message> receive() = 0;
  virtual bool send(const std::string& text) = 0;
  // For the sender. The first asks the client to close, and the second doesn't ask.
  virtual void close() = 0;
  virtual void cut() = 0;
};

struct Response {
  int status = 200;
  Headers headers;
  std::string body;
  // If set, the real response is what this returns. It runs on a thread of its own, while the request stays
  // valid. Once it has opened the stream, only its result's body is used, as the last piece; if it then
  // throws, the client sees the response break off.
  std::function<Response(const std::shared_ptr<Stream>&)> later;
  // If set, for a request that `wants_upgrade`, this takes over the connection. It must not throw.
  std::function<void(WebSocket&)> upgrade;
  // If set, and the server has no TLS, this gets the client's socket and answers on it. The connection then
  // ends.
  std::function<void(int socket)> take_over;
};

// A response that is sent while it is being made. Safe to share between threads.
class Stream {
 public:
  // Sends the head, unless one has been sent.
  void open(int status, Headers headers);
  [[nodiscard]] bool is_open() const;
  // Waits for a slow client. False once it has gone.
  bool write(std::string_view bytes);
  // Never waits: what a client is too far behind to take is dropped.
  void offer(std::string_view bytes);
  // Requested once the client has gone.
  [[nodiscard]] std::stop_token gone() const { return gone_.get_token(); }

  // The server's side.
  struct Piece {
    std::string bytes;
    bool last = false;
    bool broken = false;
  };
  void finish(Response response, bool broken);
  void abandon() { gone_.request_stop(); }
  // Each of these waits a moment, so that the caller can look at its client in between.
  std::optional<Response> take_head();
  Piece take_piece();

 private:
  mutable std::mutex mutex_;
  std::condition_variable_any changed_;
  std::stop_source gone_;
  std::optional<Response> head_;
  bool open_ = false;
  Piece pending_;
};

Response plain_response(int status, std::string_view line);

struct TlsIdentity {
  std::string certificate_pem;
  std::string key_pem;
};

struct ServerOptions {
  std::string host = "127.0.0.1";
  // 0 picks a free port.
  std::uint16_t port = 0;
  Bytes max_body = 4 * kMiB;
  // Each connection has a thread, so an idle one can't starve the others. Past this, new ones are closed.
  size_t max_connections = 256;
  std::optional<TlsIdentity> tls;
  bool streams_bodies = false;
};

// Listens from construction to destruction.
class Server {
 public:
  using Handler = std::function<Response(const Request&)>;

  Server(const ServerOptions& options, Handler handler);
  ~Server();

  [[nodiscard]] std::uint16_t port() const;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

struct ClientOptions {
  std::optional<Url> proxy;
  // Trusted beside the certificates that the system has, if any.
  std::string ca_bundle_pem;
  // How long the peer may send or take nothing.
  Milliseconds idle_timeout = std::chrono::days(7);
};

class Unsent : public Error {
 public:
  using Error::Error;
};

// Keeps connections to one origin. Safe to share between threads. It follows no redirect and never sends
// a request's body twice.
class Client {
 public:
  // Gets the response's head, first alone and then with each piece of the body. Returning false ends the
  // exchange there.
  using BodyReader = std::function<bool(const Response& head, std::string_view bytes)>;

  Client(Url origin, ClientOptions options);
  ~Client();

  // Returns the head. Throws Unsent if the peer was never reached, and another Error if no response came, or
  // if it broke off.
  Response send(const Request& request, const Patience& patience, const BodyReader& reader);

 private:
  struct State;
  std::unique_ptr<State> state_;
};

// A proxy variable of this process, in either case, or nothing.
std::string proxy_variable(const std::string& name);

// The proxy that HTTPS_PROXY, HTTP_PROXY and NO_PROXY, in either case, choose for `url`.
std::optional<Url> proxy_from_environment(const Url& url);

}  // namespace mcpsidecar::http
