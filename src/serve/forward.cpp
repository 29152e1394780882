#include "mcpsidecar/serve/forward.hpp"

#include <fmt/format.h>
#include <netdb.h>
#include <netinet/tcp.h>
#include <sys/socket.h>

#include <atomic>
#include <thread>

#include "mcpsidecar/serve/responses.hpp"

namespace mcpsidecar::serve {
namespace {

using Addresses = std::unique_ptr<addrinfo, decltype(&::freeaddrinfo)>;

Addresses look_up(const Authority& name, int& failure) {
  const addrinfo hints{.ai_socktype = SOCK_STREAM};
  addrinfo* found = nullptr;
  failure = ::getaddrinfo(name.host.c_str(), std::to_string(name.port.value()).c_str(), &hints, &found);
  return {failure == 0 ? found : nullptr, ::freeaddrinfo};
}

// `failure` gets the errno.
Fd connect_to(const Authority& peer, int& failure) {
  const Addresses address = look_up(peer, failure);
  Fd socket(address ? ::socket(address->ai_family, SOCK_STREAM | SOCK_CLOEXEC, 0) : -1);
  // So that a node which has gone ends the connection, and an attempt at one, in about half a minute.
  const int on = 1;
  const int seconds = 5;
  const int attempts = 2;
  ::setsockopt(socket.get(), SOL_SOCKET, SO_KEEPALIVE, &on, sizeof on);
  ::setsockopt(socket.get(), IPPROTO_TCP, TCP_NODELAY, &on, sizeof on);
  ::setsockopt(socket.get(), IPPROTO_TCP, TCP_SYNCNT, &attempts, sizeof attempts);
  for (const int option : {TCP_KEEPIDLE, TCP_KEEPINTVL, TCP_KEEPCNT})
    ::setsockopt(socket.get(), IPPROTO_TCP, option, &seconds, sizeof seconds);
  failure = socket && ::connect(socket.get(), address->ai_addr, address->ai_addrlen) == 0 ? 0 : errno;
  return failure == 0 ? std::move(socket) : Fd();
}

// Empty at the end.
std::string await_bytes(int socket) {
  for (;;) {
    pollfd readable{socket, POLLIN, 0};
    poll_until({&readable, 1}, kNever);
    if (auto bytes = read_from_peer(socket)) return std::move(*bytes);
  }
}

struct ResponseHead {
  std::uint64_t status = 0;
  std::string text;
};

// Takes the next head from `bytes` and the socket, and makes a final one say that the connection ends. A
// reverse proxy in front of us would otherwise send its next request, which may be another client's, the same
// way.
std::optional<ResponseHead> take_head(int socket, std::string& bytes) {
  size_t end = 0;
  while ((end = bytes.find("\r\n\r\n")) == std::string::npos) {
    const std::string more = bytes.size() > 64 * kKiB ? "" : await_bytes(socket);
    if (more.empty()) return std::nullopt;
    bytes += more;
  }
  const std::string given = bytes.substr(0, end);
  bytes.erase(0, end + 4);
  ResponseHead head{parse_unsigned(split_once(given, ' ').second.substr(0, 3)).value_or(0)};
  if (!given.starts_with("HTTP/1.") || head.status < 100) return std::nullopt;
  for (std::string_view line : split(given, '\n')) {
    if (line.ends_with('\r')) line.remove_suffix(1);
    if (line.empty() || contains(line, "\r")) return std::nullopt;
    const std::string name = lower(trim(split_once(line, ':').first));
    // nginx takes X-Accel-Redirect and its like as orders.
    if (name.starts_with("x-accel-") && name != "x-accel-buffering") continue;
    if (head.status < 200 || (name != "connection" && name != "keep-alive"))
      head.text += fmt::format("{}\r\n", line);
  }
  head.text += head.status < 200 ? "\r\n" : "connection: close\r\n\r\n";
  return head;
}

void relay_answer(int upstream, http::RawConnection& client, bool may_upgrade, std::atomic<bool>& is_upgraded,
                  const std::string& failure_json) {
  std::string bytes;
  for (bool is_final = false; !is_final;) {
    const auto head = take_head(upstream, bytes);
    if (!head || (head->status == 101 && !may_upgrade)) {
      client.write(
          fmt::format("HTTP/1.1 502 Bad Gateway\r\ncontent-type: application/json\r\ncontent-length: "
                      "{}\r\nconnection: close\r\n\r\n{}",
                      failure_json.size(), failure_json));
      return;
    }
    is_upgraded = head->status == 101;
    is_final = is_upgraded || head->status >= 200;
    if (!client.write(head->text)) return;
  }
  while (client.write(bytes) && !(bytes = await_bytes(upstream)).empty()) {
  }
}

void send_request(const http::Request& request, int peer) {
  http::Headers headers = request.headers;
  const bool streams =
      request.body.empty() && request.read_body && !request.wants_upgrade && request.method != "GET";
  const bool chunked = streams && headers.contains("transfer-encoding");
  headers.erase("expect");
  if (!streams) {
    headers.erase("transfer-encoding");
    headers["content-length"] = std::to_string(request.body.size());
    if (request.body.empty() && request.method == "GET") headers.erase("content-length");
  }
  if (!request.wants_upgrade) headers["connection"] = "close";
  std::string head = fmt::format("{} {} HTTP/1.1\r\n", request.method, request.target);
  for (const auto& [name, value] : headers) head += fmt::format("{}: {}\r\n", name, value);
  write_all(peer, head + "\r\n" + request.body, "to a peer");
  if (!streams) return;
  // The peer enforces the size limits.
  request.read_body(UINT64_MAX, [&](std::string_view bytes) {
    if (!bytes.empty())
      write_all(peer, chunked ? fmt::format("{:x}\r\n{}\r\n", bytes.size(), bytes) : bytes, "to a peer");
  });
  if (chunked) write_all(peer, "0\r\n\r\n", "to a peer");
}

}  // namespace

std::optional<std::vector<Authority>> addresses_of(const Authority& name) {
  std::vector<Authority> addresses;
  int failure = 0;
  const Addresses found = look_up(name, failure);
  if (failure != 0 && failure != EAI_NONAME && failure != EAI_NODATA) return std::nullopt;
  for (const addrinfo* each = found.get(); each != nullptr; each = each->ai_next) {
    std::array<char, NI_MAXHOST> text{};
    if (::getnameinfo(each->ai_addr, each->ai_addrlen, text.data(), text.size(), nullptr, 0,
                      NI_NUMERICHOST) == 0)
      addresses.push_back({text.data(), name.port});
  }
  return addresses;
}

bool has_no_listener(const Authority& address) {
  int failure = 0;
  connect_to(address, failure);
  return failure == ECONNREFUSED || failure == EHOSTUNREACH || failure == ENETUNREACH ||
         failure == EADDRNOTAVAIL || failure == EAFNOSUPPORT;
}

http::Response relay_request(const http::Request& request, Fd upstream, std::string failure_json) {
  return {.take_over = [request, socket = std::make_shared<Fd>(std::move(upstream)),
                        failure = std::move(failure_json)](http::RawConnection& client) {
    std::atomic<bool> is_upgraded = false;
    // The answer may come before the whole body has gone, and a client that leaves cancels its request.
    const std::jthread answer([&] {
      relay_answer(socket->get(), client, request.wants_upgrade, is_upgraded, failure);
      client.cut();
      ::shutdown(socket->get(), SHUT_RDWR);
    });
    try {
      send_request(request, socket->get());
      for (std::string bytes; !(bytes = client.read()).empty();) {
        if (is_upgraded) write_all(socket->get(), bytes, "to a peer");
      }
    } catch (const RequestError&) {
      // The client's body broke off.
      ::shutdown(socket->get(), SHUT_RDWR);
      return;
    } catch (const Error&) {
      ::shutdown(socket->get(), SHUT_WR);
      return;
    }
    ::shutdown(socket->get(), SHUT_RDWR);
  }};
}

std::optional<http::Response> forward(const http::Request& request, const Authority& peer) {
  int failure = 0;
  Fd socket = connect_to(peer, failure);
  if (!socket) return std::nullopt;
  http::Request marked = request;
  marked.headers[kForwarded] = "1";
  return relay_request(marked, std::move(socket),
                       error_response(RequestError(502, "replica_unavailable",
                                                   "the replica that holds the session didn't answer"))
                           .body);
}

}  // namespace mcpsidecar::serve
