#include "http_connection.hpp"

#include <fcntl.h>
#include <netinet/in.h>
#include <netinet/tcp.h>

namespace mcpsidecar::http {
namespace {

using namespace std::chrono_literals;

thread_local int last_accepted = -1;

bool has_sent_since(const Connection& connection, Deadline since) {
  tcp_info info{};
  socklen_t size = sizeof info;
  ::getsockopt(connection.socket.get(), IPPROTO_TCP, TCP_INFO, &info, &size);
  return Clock::now() - std::chrono::milliseconds(info.tcpi_last_data_recv) > since + 50ms;
}

}  // namespace

thread_local Connection* Connection::current = nullptr;

int accept_and_note(int listener, sockaddr* address, socklen_t* size, int flags) {
  return last_accepted = ::accept4(listener, address, size, flags);
}

void Connection::send(std::string_view bytes) {
  const std::scoped_lock lock(tls_mutex);
  if (tls != nullptr)
    ::SSL_write(tls, bytes.data(), static_cast<int>(bytes.size()));
  else
    ::send(socket.get(), bytes.data(), bytes.size(), MSG_NOSIGNAL);
}

Connections::Connections(size_t limit)
    : limit_(limit), watcher_([this](const std::stop_token& stop) { watch(stop); }) {}

bool Connections::serve(std::function<void()> work) {
  const std::scoped_lock lock(mutex_);
  if (open_.size() >= limit_) return false;
  const auto connection = open_.emplace(open_.end());
  connection->socket.reset(::fcntl(last_accepted, F_DUPFD_CLOEXEC, 0));
  try {
    std::thread([this, connection, work = std::move(work)] {
      Connection::current = &*connection;
      work();
      const std::scoped_lock relock(mutex_);
      open_.erase(connection);
      changed_.notify_all();
    }).detach();
  } catch (const std::system_error&) {
    open_.erase(connection);
    return false;
  }
  return true;
}

void Connections::close() {
  std::unique_lock lock(mutex_);
  for (const Connection& connection : open_) ::shutdown(connection.socket.get(), SHUT_RD);
  changed_.wait(lock, [this] { return open_.empty(); });
}

// The library's own timeout starts again with each byte. With no more to read, it answers 400 and closes.
void Connections::watch(const std::stop_token& stop) {
  std::unique_lock lock(mutex_);
  while (!changed_.wait_for(lock, stop, 1s, [&] { return stop.stop_requested(); })) {
    for (Connection& connection : open_) {
      const Deadline idle_since = connection.idle_since;
      if (idle_since == kNever || connection.head_started < idle_since) connection.head_started = kNever;
      if (idle_since == kNever || !has_sent_since(connection, idle_since)) continue;
      connection.head_started = std::min(connection.head_started, Clock::now());
      const auto taken = Clock::now() - connection.head_started;
      if (taken > kClientPatience)
        ::shutdown(connection.socket.get(), taken > kClientPatience + 1s ? SHUT_RDWR : SHUT_RD);
    }
  }
}

}  // namespace mcpsidecar::http
