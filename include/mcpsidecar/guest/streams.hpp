#pragma once

#include <map>
#include <set>
#include <vector>

#include "mcpsidecar/link/messages.hpp"
#include "mcpsidecar/link/outbox.hpp"

namespace mcpsidecar::guest {

// The descriptors that the last poll found ready.
using ReadySet = std::set<int>;

// Moves bytes between the link and commands' pipes or connections' sockets, keeping each stream within its
// flow-control window.
class Streams {
 public:
  explicit Streams(link::Outbox& link) : link_(link) {}

  void open(std::uint32_t stream, Fd pipe);
  // Opens the two streams of a connection. If `socket` is empty or can't be used, they end at once.
  void open_connection(std::uint32_t id, Fd socket);
  // Handles kData, kEnd, kCredit and kClose. A frame for a stream that has already ended is ignored.
  void handle(const link::Frame& frame);

  // Call when a command has exited but other processes may still hold its pipes. Its output streams end after
  // the bytes now in the pipes. Later bytes are read and dropped, so that no writer gets SIGPIPE.
  void detach(std::uint32_t exec);

  // Closes the streams of a command that never started.
  void discard(std::uint32_t exec);
  void add_poll_entries(std::vector<pollfd>& entries) const;
  void transfer(const ReadySet& ready);

  [[nodiscard]] bool has_unread_output(std::uint32_t stream) const;
  // Whether every command's output streams have ended. Connections don't count.
  [[nodiscard]] bool all_output_ended() const;
  // Whether all that the clients of accepted connections have sent is on the link.
  [[nodiscard]] bool all_requests_read() const;
  [[nodiscard]] size_t accepted_count() const;
  // The bytes that wait here for a command or a socket to take them.
  [[nodiscard]] Bytes backlog() const;

  void resize_terminal(std::uint32_t exec, const link::TerminalSize& size) const;

 private:
  struct Inward {
    int descriptor = -1;
    link::Outbox pipe;
    bool ended = false;
    link::PendingCredit credit;
  };
  struct Outward {
    Fd pipe;
    std::int64_t credit = link::kWindow;
    // Set by detach(): the number of bytes still to send. A terminal's stream ends sooner, once it is empty.
    std::optional<std::int64_t> left;
    bool is_terminal = false;
  };

  // Each returns false once its stream is over.
  bool transfer(std::uint32_t stream, Inward& inward);
  bool transfer(std::uint32_t stream, Outward& outward, bool is_ready);
  [[nodiscard]] bool may_read(const Outward& outward) const;

  link::Outbox& link_;
  std::map<std::uint32_t, Inward> inward_;
  std::map<std::uint32_t, Outward> outward_;
  std::vector<Fd> dropped_;
};

}  // namespace mcpsidecar::guest
