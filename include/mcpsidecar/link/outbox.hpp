#pragma once

#include <string>
#include <string_view>

#include "mcpsidecar/base/fd.hpp"
#include "mcpsidecar/link/frame.hpp"

namespace mcpsidecar::link {

// A write buffer for a non-blocking pipe. Adding never blocks.
class Outbox {
 public:
  Outbox() = default;
  explicit Outbox(Fd pipe);

  void add(std::string_view bytes) { pending_ += bytes; }
  void send(FrameType type, std::uint32_t id = 0, std::string_view payload = {});
  // For a frame that another usually follows at once. It waits for that one, for at most `wait`, so that
  // the engine relays both together.
  void send_with_next(FrameType type, std::uint32_t id, std::string_view payload = {},
                      Milliseconds wait = Milliseconds(2));
  // Writes as much as the pipe accepts now, and returns the number of bytes. Closes the outbox if the reader
  // has gone.
  size_t flush();
  void close();

  [[nodiscard]] bool is_open() const { return static_cast<bool>(pipe_); }
  [[nodiscard]] size_t backlog() const { return pending_.size() - written_; }
  // A poll entry that waits until the pipe is writable. poll ignores it if there is nothing to write.
  [[nodiscard]] pollfd poll_entry() const {
    return {backlog() > 0 && held_until_ == kNever ? pipe_.get() : -1, POLLOUT, 0};
  }
  // When to call flush() for the frames that send_with_next() holds. kNever if there are none.
  [[nodiscard]] Deadline held_until() const { return held_until_; }

 private:
  Fd pipe_;
  std::string pending_;
  size_t written_ = 0;
  Deadline held_until_ = kNever;
};

}  // namespace mcpsidecar::link
