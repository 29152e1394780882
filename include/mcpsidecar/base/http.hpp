#pragma once

#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "mcpsidecar/base/units.hpp"
#include "mcpsidecar/base/url.hpp"

// HTTP/1.1 over cpp-httplib, which only http.cpp includes.
namespace mcpsidecar::http {

// Names are lower case. A repeated header's values are joined with commas. No value has a control character.
using Headers = std::map<std::string, std::string>;

std::string header(const Headers& headers, const std::string& name);

// Whether a received header value is `sent`. Some versions of the library percent-decode what they receive.
bool header_is(std::string_view received, const std::string& sent);

struct Request {
  std::string method;
  // Path and query, as sent.
  std::string target;
  Headers headers;
  std::string body;

  [[nodiscard]] std::string_view path() const { return std::string_view(target).substr(0, target.find('?')); }
};

struct Response {
  int status = 200;
  Headers headers;
  std::string body;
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
  size_t max_connections = 128;
  std::optional<TlsIdentity> tls;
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
  Milliseconds timeout{120'000};
};

// Keeps connections to one origin. Safe to share between threads. It follows no redirect and never sends
// a request's body twice.
class Client {
 public:
  // Gets the response's head with each piece of the body. Returning false ends the exchange there.
  using BodyReader = std::function<bool(const Response& head, std::string_view bytes)>;

  Client(Url origin, ClientOptions options);
  ~Client();

  // Returns the head. Throws if no response came, or if it broke off.
  Response send(const Request& request, const BodyReader& reader);

 private:
  struct State;
  std::unique_ptr<State> state_;
};

// The proxy that HTTPS_PROXY, HTTP_PROXY and NO_PROXY, in either case, choose for `url`.
std::optional<Url> proxy_from_environment(const Url& url);

}  // namespace mcpsidecar::http
