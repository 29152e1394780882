#include "mcpsidecar/link/outbox.hpp"

#include <unistd.h>

#include <utility>

namespace mcpsidecar::link {

Outbox::Outbox(Fd pipe) : pipe_(std::move(pipe)) { set_nonblocking(pipe_.get()); }

void Outbox::send(FrameType type, std::uint32_t id, std::string_view payload) {
  if (is_open()) append_frame(pending_, {type, id, payload});
  held_until_ = kNever;
}

void Outbox::send_with_next(FrameType type, std::uint32_t id, std::string_view payload, Milliseconds wait) {
  if (!is_open()) return;
  if (backlog() == 0) held_until_ = Clock::now() + wait;
  append_frame(pending_, {type, id, payload});
}

size_t Outbox::flush() {
  if (backlog() == 0 || (held_until_ != kNever && Clock::now() < held_until_)) return 0;
  held_until_ = kNever;
  const ssize_t count = TEMP_FAILURE_RETRY(::write(pipe_.get(), pending_.data() + written_, backlog()));
  if (count < 0) {
    if (errno != EAGAIN) close();
    return 0;
  }
  written_ += static_cast<size_t>(count);
  if (written_ >= backlog()) pending_.erase(0, std::exchange(written_, 0));
  return static_cast<size_t>(count);
}

void Outbox::close() {
  pipe_.reset();
  pending_.clear();
  written_ = 0;
}

}  // namespace mcpsidecar::link
