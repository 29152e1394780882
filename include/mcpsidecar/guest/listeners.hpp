#pragma once

#include <map>

#include "mcpsidecar/guest/streams.hpp"

namespace mcpsidecar::guest {

// A non-blocking socket of `type` that is bound to `endpoint`. Empty on failure, with errno set. At any
// address but 127.0.0.1, it lets a command bind the same port on every address: see PortSharing.
Fd bound_socket(int type, Endpoint endpoint);

// The supervisor's side of the connections that cross the link. It accepts and opens them on loopback.
class Listeners {
 public:
  Listeners(link::Outbox& link, Streams& streams);

  // Returns false, with errno set, if it can't listen there. Listening twice is no error.
  bool listen(Endpoint endpoint);
  // Takes a kConnect frame.
  void dial(std::uint32_t id, const link::ConnectionEnds& ends);
  void add_poll_entries(std::vector<pollfd>& entries) const;
  void accept(const ReadySet& ready);

 private:
  // Holds sockets, of which there may be hundreds.
  struct Group {
    Fd epoll;
    // With this many accepted connections of any group, further ones wait in the kernel's queue.
    size_t limit;
  };

  void accept_from(const Group& group);

  link::Outbox& link_;
  Streams& streams_;
  std::map<Endpoint, Fd> sockets_;
  const size_t open_files_;
  Group host_services_;
  Group others_;
  std::uint32_t next_id_ = link::kFirstAccepted;
};

}  // namespace mcpsidecar::guest
