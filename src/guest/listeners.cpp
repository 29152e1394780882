#include "mcpsidecar/guest/listeners.hpp"

#include <netinet/tcp.h>
#include <sys/epoll.h>
#include <sys/socket.h>
#include <unistd.h>

#include <array>
#include <cstring>
#include <span>

#include "mcpsidecar/spec/layout.hpp"

namespace mcpsidecar::guest {
namespace {

// Starts to connect. On loopback a refusal comes within the call, and the result is then empty.
template <typename Address>
Fd connected(Fd socket, const Address& address) {
  const int on = 1;
  ::setsockopt(socket.get(), IPPROTO_TCP, TCP_NODELAY, &on, sizeof on);
  int failure = 0;
  socklen_t size = sizeof failure;
  const bool has_started =
      ::connect(socket.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address) == 0 ||
      errno == EINPROGRESS;
  ::getsockopt(socket.get(), SOL_SOCKET, SO_ERROR, &failure, &size);
  return has_started && failure == 0 ? std::move(socket) : Fd();
}

}  // namespace

Fd bound_socket(int type, Endpoint endpoint) {
  Fd socket(::socket(AF_INET, type | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
  const int on = 1;
  if (type == SOCK_STREAM) ::setsockopt(socket.get(), IPPROTO_TCP, TCP_NODELAY, &on, sizeof on);
  if (endpoint.port == 0)
    ::setsockopt(socket.get(), IPPROTO_IP, IP_BIND_ADDRESS_NO_PORT, &on, sizeof on);
  else if (endpoint.address != layout::kLocalhost)
    ::setsockopt(socket.get(), SOL_SOCKET, SO_REUSEPORT, &on, sizeof on);
  // A command's closed connections on the same port may still be in TIME_WAIT.
  ::setsockopt(socket.get(), SOL_SOCKET, SO_REUSEADDR, &on, sizeof on);
  // The filter of PortSharing binds this process too, which would then wait for itself. That filter lets an
  // address of an unusual size pass.
  sockaddr_storage padded{};
  const sockaddr_in address = endpoint.socket_address();
  std::memcpy(&padded, &address, sizeof address);
  if (!socket || ::bind(socket.get(), reinterpret_cast<const sockaddr*>(&padded), sizeof padded - 1) != 0)
    return {};
  return socket;
}

// A connection takes two descriptors. So connections get a quarter of them, listeners half, and the rest is
// for commands and for the connections that the host opens.
Listeners::Listeners(link::Outbox& link, Streams& streams)
    : link_(link),
      streams_(streams),
      open_files_(static_cast<size_t>(::sysconf(_SC_OPEN_MAX))),
      host_services_{Fd(::epoll_create1(EPOLL_CLOEXEC)), std::min(link::kMaxConnections, open_files_ / 8)},
      others_{Fd(::epoll_create1(EPOLL_CLOEXEC)), host_services_.limit} {}

bool Listeners::listen(Endpoint endpoint) {
  if (sockets_.contains(endpoint)) return true;
  const bool is_host_service = endpoint.address == layout::kLocalhost;
  // A request for a host service that comes through the proxy's port takes a second connection, to that
  // service's. If the first ones could use up the limit, none of them would ever be answered.
  if (is_host_service) others_.limit = host_services_.limit * 7 / 8;
  const Group& group = is_host_service ? host_services_ : others_;
  errno = EMFILE;
  Fd socket = sockets_.size() < open_files_ / 2 ? bound_socket(SOCK_STREAM, endpoint) : Fd();
  epoll_event event{EPOLLIN, {.u64 = (std::uint64_t{endpoint.address} << 16) | endpoint.port}};
  if (!socket || ::listen(socket.get(), SOMAXCONN) != 0 ||
      ::epoll_ctl(group.epoll.get(), EPOLL_CTL_ADD, socket.get(), &event) != 0)
    return false;
  sockets_.emplace(endpoint, std::move(socket));
  return true;
}

void Listeners::dial(std::uint32_t id, const link::ConnectionEnds& ends) {
  Fd socket = connected(bound_socket(SOCK_STREAM, {ends.source, 0}), ends.destination.socket_address());
  // Some servers take "localhost" to mean ::1 alone.
  if (!socket && ends.destination.address == layout::kLocalhost) {
    socket = connected(Fd(::socket(AF_INET6, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0)),
                       sockaddr_in6{AF_INET6, htons(ends.destination.port), 0, in6addr_loopback});
  }
  streams_.open_connection(id, std::move(socket));
}

void Listeners::add_poll_entries(std::vector<pollfd>& entries) const {
  for (const Group* group : {&host_services_, &others_}) {
    if (!sockets_.empty() && streams_.accepted_count() < group->limit)
      entries.push_back({group->epoll.get(), POLLIN, 0});
  }
}

void Listeners::accept(const ReadySet& ready) {
  for (const Group* group : {&host_services_, &others_}) {
    if (ready.contains(group->epoll.get())) accept_from(*group);
  }
}

void Listeners::accept_from(const Group& group) {
  std::array<epoll_event, 16> events{};
  const int count = ::epoll_wait(group.epoll.get(), events.data(), events.size(), 0);
  for (const epoll_event& event : std::span(events).first(static_cast<size_t>(std::max(count, 0)))) {
    const Endpoint endpoint{static_cast<std::uint32_t>(event.data.u64 >> 16),
                            static_cast<std::uint16_t>(event.data.u64)};
    if (streams_.accepted_count() >= group.limit) return;
    Fd connection(::accept4(sockets_.at(endpoint).get(), nullptr, nullptr, SOCK_CLOEXEC | SOCK_NONBLOCK));
    if (!connection) continue;
    link_.send(link::FrameType::kConnected, next_id_, link::ConnectionEnds{.destination = endpoint}.encode());
    streams_.open_connection(next_id_++, std::move(connection));
  }
}

}  // namespace mcpsidecar::guest
