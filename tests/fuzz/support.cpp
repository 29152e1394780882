#include "support.hpp"

#include <arpa/inet.h>
#include <sys/socket.h>
#include <unistd.h>

#include <system_error>

#include "mcpsidecar/base/error.hpp"

namespace mcpsidecar::fuzz {

void may_refuse(const std::function<void()>& work) {
  try {
    work();
  } catch (const Error&) {
    return;
  }
}

void require(bool holds, const char* what) {
  if (!holds) throw std::logic_error(what);
}

Fd connect_to(std::uint16_t port) {
  Fd client(::socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0));
  const sockaddr_in address{AF_INET, htons(port), {htonl(INADDR_LOOPBACK)}};
  // libFuzzer's timer is a signal that interrupts system calls.
  if (TEMP_FAILURE_RETRY(
          ::connect(client.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address)) != 0)
    throw std::system_error(errno, std::generic_category(), "connect to the server");
  // So that no port is left waiting.
  const linger at_once{1, 0};
  ::setsockopt(client.get(), SOL_SOCKET, SO_LINGER, &at_once, sizeof at_once);
  return client;
}

void send_and_finish(const Fd& client, std::string_view bytes) {
  may_refuse([&] { write_all(client.get(), bytes, "a request"); });
  // The server takes a half-closed client for gone, and doesn't answer it.
  pollfd answered{client.get(), POLLIN, 0};
  poll_until({&answered, 1}, Clock::now() + Milliseconds(5));
  ::shutdown(client.get(), SHUT_WR);
  const std::string reply = read_from_peer(client.get()).value_or("");
  require(!reply.starts_with("HTTP/1.1 500"), "a request made the server fail");
  while (!read_from_peer(client.get()).value_or("").empty()) {
  }
}

}  // namespace mcpsidecar::fuzz
