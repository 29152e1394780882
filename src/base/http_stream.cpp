#include <utility>

#include "mcpsidecar/base/http.hpp"

namespace mcpsidecar::http {
namespace {

constexpr Milliseconds kMoment(50);

}  // namespace

void Stream::open(int status, Headers headers) {
  const std::scoped_lock lock(mutex_);
  if (head_) return;
  head_ = {status, std::move(headers)};
  open_ = true;
  changed_.notify_all();
}

bool Stream::is_open() const {
  const std::scoped_lock lock(mutex_);
  return open_;
}

bool Stream::write(std::string_view bytes) {
  std::unique_lock lock(mutex_);
  changed_.wait(lock, gone(), [this] { return pending_.bytes.size() < 256 * kKiB; });
  if (gone_.stop_requested()) return false;
  pending_.bytes += bytes;
  changed_.notify_all();
  return true;
}

void Stream::offer(std::string_view bytes) {
  const std::scoped_lock lock(mutex_);
  if (pending_.last || pending_.bytes.size() >= 4 * kMiB) return;
  pending_.bytes += bytes;
  changed_.notify_all();
}

void Stream::finish(Response response, bool broken) {
  const std::scoped_lock lock(mutex_);
  if (!open_)
    head_ = std::move(response);
  else if (!broken)
    pending_.bytes += response.body;
  pending_.last = true;
  pending_.broken = broken;
  changed_.notify_all();
}

std::optional<Response> Stream::take_head() {
  std::unique_lock lock(mutex_);
  if (!changed_.wait_for(lock, kMoment, [this] { return head_.has_value(); })) return std::nullopt;
  return std::move(head_);
}

Stream::Piece Stream::take_piece() {
  std::unique_lock lock(mutex_);
  changed_.wait_for(lock, kMoment, [this] { return pending_.last || !pending_.bytes.empty(); });
  changed_.notify_all();
  return {std::exchange(pending_.bytes, {}), pending_.last, pending_.broken};
}

}  // namespace mcpsidecar::http
