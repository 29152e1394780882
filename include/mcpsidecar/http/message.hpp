#pragma once

#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "mcpsidecar/base/units.hpp"

// Requests and responses, for both the server and the client.
namespace mcpsidecar::http {

// Names are lower case. A repeated header's values are joined with commas. No value has a control character.
using Headers = std::map<std::string, std::string>;

// The value of a header, or empty if it is absent. `name` must be lower case.
std::string header(const Headers& headers, const std::string& name);

// Adds a header as it was received. False if its value has a control character.
bool add_header(Headers& headers, std::string_view name, std::string value);

// The token of the Authorization header. Empty if there is none.
std::string bearer_token(const Headers& headers);
// A parameter of a WWW-Authenticate header, without its quotes. Empty if there is none.
std::string challenge_parameter(std::string_view challenge, std::string_view name);
// What to do with a page from another port of loopback. A sandbox may have served it, through a published
// port. So only a server that asks for a token, or that is itself inside a run, admits it.
enum class LocalPages : std::uint8_t { kRefuse, kAdmit };

// Returns "Host" or "Origin" if that header names neither loopback nor one of `hosts`, and nullopt if both
// are allowed. This stops DNS rebinding and cross-site requests. "*" allows any Host.
std::optional<std::string> foreign_header(const Headers& headers, const std::vector<std::string>& hosts,
                                          LocalPages local_pages);

struct Request {
  using Sink = std::function<void(std::string_view)>;
  std::string method;
  // Path and query, as sent.
  std::string target;
  Headers headers;
  std::string body;

  // Whether it asks for a WebSocket.
  bool wants_upgrade = false;
  // For a request that came through a tunnel: the target of the CONNECT, and the name that the client gave in
  // its TLS handshake, if any.
  std::string tunnel;
  std::string tls_name;
  // On a server that `streams_bodies`, `body` is empty, and the handler may use one of these three. They
  // throw a RequestError for a body that is too large, too slow or malformed. `next_piece` returns bytes that
  // are valid until its next call, and nothing at the end. A Client sends what it returns, after `body`.
  std::function<std::string_view()> next_piece;
  std::function<void(Bytes limit, const Sink&)> read_body;
  std::function<std::string(Bytes limit)> whole_body;

  [[nodiscard]] std::string_view path() const { return std::string_view(target).substr(0, target.find('?')); }
};

class Stream;

// The server's end of a WebSocket. One thread may receive while one other sends.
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
  // Sends a ping, and doesn't wait for its pong. A third thread may call this.
  virtual void ping() = 0;
  // Sends a close frame, and doesn't wait for the client's.
  virtual void close() = 0;
  // Ends the connection at once, with no close frame.
  virtual void cut() = 0;
};

// A client's connection as bytes, inside any TLS. One thread may read while one other writes.
class RawConnection {
 public:
  virtual ~RawConnection() = default;
  // Empty once the client has closed.
  virtual std::string read() = 0;
  virtual bool write(std::string_view bytes) = 0;
  // Ends both directions, and any read that is waiting.
  virtual void cut() = 0;
};

struct Response {
  int status = 200;
  // The server sets Content-Length. It keeps a handler's only for a body that is streamed, and for HEAD.
  Headers headers;
  std::string body;
  // For a handler that streams its response, or that must learn when the client disconnects. If set, the
  // server calls this function and sends the response it returns. If the function has opened the stream, only
  // the returned body is used, as the last piece; if it throws after that, the client sees a truncated
  // response.
  std::function<Response(const std::shared_ptr<Stream>&)> later;
  // If set, for a request that `wants_upgrade`, this takes over the connection.
  std::function<void(WebSocket&)> upgrade;
  // If set, this writes the whole response itself, head and all. The connection then ends.
  std::function<void(RawConnection&)> take_over;
};

// A response whose body is one line of text.
Response plain_response(int status, std::string_view line);

}  // namespace mcpsidecar::http
