#pragma once

#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <optional>

#include "mcpsidecar/link/frame.hpp"
#include "mcpsidecar/link/messages.hpp"

namespace mcpsidecar::link {

class Connections;

// One TCP connection inside a sandbox, as the host sees it. Any thread may call its methods. They never block
// or call a handler, and they do nothing once the connection or its link has ended.
class Connection {
 public:
  // They run on the link's thread.
  struct Handlers {
    // Gets what the socket has received, and then an empty string. Call consumed() for the bytes.
    std::function<void(std::string_view)> received = [](std::string_view /*bytes*/) {};
    // The socket has taken this many more of the bytes given to send(). Small counts are reported together,
    // and the last ones may never be.
    std::function<void(size_t)> delivered = [](size_t /*count*/) {};
    // The socket takes no more.
    std::function<void()> broken = [] {};
  };

  // The caller keeps the bytes that aren't yet delivered to about kConnectionWindow.
  void send(std::string_view bytes) const;
  // Sends end-of-file after those bytes.
  void stop_sending() const;
  void consumed(size_t count) const;
  void stop_receiving() const;
  void close() const {
    stop_sending();
    stop_receiving();
  }

 private:
  friend class Connections;
  Connection(std::shared_ptr<Connections> owner, std::uint32_t id) : owner_(std::move(owner)), id_(id) {}

  std::shared_ptr<Connections> owner_;
  std::uint32_t id_;
};

// The connections that cross one link. It may outlive the link. Safe to share between threads.
class Connections : public std::enable_shared_from_this<Connections> {
 public:
  using Sender = std::function<void(FrameType, std::uint32_t, std::string_view)>;
  // Takes a connection that the supervisor has accepted at that endpoint.
  using Acceptor = std::function<Connection::Handlers(const Connection&, Endpoint)>;

  // Has the supervisor connect inside its sandbox. If that fails, the connection just ends. Returns nullopt
  // if the link isn't up, or if `most` connections that were opened this way are still open.
  std::optional<Connection> open(const ConnectionEnds& ends, Connection::Handlers handlers, size_t most);

  // The rest is for the link's Client.
  void attach(Sender send);
  // Takes a kConnected frame.
  void accept(const Frame& frame, const Acceptor& acceptor);
  // Takes a frame of a connection's stream.
  void handle(const Frame& frame);
  // Ends every connection, and tells its handlers.
  void detach();

 private:
  friend class Connection;
  struct State {
    std::shared_ptr<const Connection::Handlers> handlers;
    size_t uncredited = 0;
    PendingCredit credit;
    size_t undelivered = 0;
    bool receiving = true;
    bool sending = true;
  };

  // Calls `change` with `mutex_` held, if the connection is still open. Forgets one that has ended both ways.
  void update(std::uint32_t id, const std::function<void(State&)>& change);

  std::mutex mutex_;
  Sender send_;
  std::map<std::uint32_t, State> open_;
  size_t dialed_count_ = 0;
  std::uint32_t next_accepted_ = kFirstAccepted;
  std::uint32_t next_dialed_ = kFirstDialed;
};

}  // namespace mcpsidecar::link
