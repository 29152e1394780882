#pragma once

#include <openssl/ssl.h>
#include <sys/socket.h>

#include <atomic>
#include <condition_variable>
#include <functional>
#include <list>
#include <mutex>
#include <thread>

#include "mcpsidecar/base/fd.hpp"

namespace mcpsidecar::http {

// How long a request's head may take, and its body may stall.
inline constexpr std::chrono::seconds kClientPatience(10);

// One client of a server.
struct Connection {
  // The one that this thread works for, if any.
  static thread_local Connection* current;

  // Past the library, and its buffers.
  void send(std::string_view bytes);
  void cut() const { ::shutdown(socket.get(), SHUT_RDWR); }

  // A copy, which stays ours after the library has closed its own.
  Fd socket;
  std::mutex tls_mutex;
  SSL* tls = nullptr;
  // When its last request ended; kNever during one.
  std::atomic<Deadline> idle_since{Clock::now()};
  Deadline head_started = kNever;
};

int accept_and_note(int listener, sockaddr* address, socklen_t* size, int flags);

template <typename Call, typename Buffer>
int in_turn(Call call, SSL* tls, Buffer buffer, int size) {
  Connection* connection = Connection::current;
  if (connection == nullptr) return call(tls, buffer, size);
  const std::scoped_lock lock(connection->tls_mutex);
  connection->tls = tls;
  return call(tls, buffer, size);
}

// A thread for each connection, and one that cuts off any that sends a request's head too slowly.
class Connections {
 public:
  explicit Connections(size_t limit);

  // For the socket that this thread has just accepted. False if there is no room for it.
  bool serve(std::function<void()> work);
  // Cuts them all, and waits for their threads.
  void close();

 private:
  void watch(const std::stop_token& stop);

  size_t limit_;
  std::mutex mutex_;
  std::condition_variable_any changed_;
  std::list<Connection> open_;
  std::jthread watcher_;
};

}  // namespace mcpsidecar::http
