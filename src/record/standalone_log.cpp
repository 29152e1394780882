#include "mcpsidecar/record/standalone_log.hpp"

#include <fcntl.h>
#include <fmt/format.h>

#include <thread>

#include "mcpsidecar/base/error.hpp"

namespace mcpsidecar::record {
namespace {

// An append takes less time than a thread takes to sleep and be woken, so a waiting thread first yields its
// core a few times.
std::unique_lock<std::mutex> lock_yielding(std::mutex& mutex) {
  constexpr int kMaxYields = 30;
  std::unique_lock lock(mutex, std::defer_lock);
  for (int i = 0; i < kMaxYields && !lock.try_lock(); ++i) std::this_thread::yield();
  if (!lock) lock.lock();
  return lock;
}

}  // namespace

StandaloneLog::StandaloneLog(const fs::path& audit_log) : calls_(kMcpCall, audit_log) {
  fs::path own;
  for (int slot = 1;; ++slot) {
    const fs::path path = audit_log.string() + (slot == 1 ? ".events" : fmt::format(".events.{}", slot));
    if (lock_ && !fs::exists(path)) break;
    Fd file = open_file(path, O_RDWR | O_CREAT);
    struct flock whole{.l_type = F_WRLCK};
    if (::fcntl(file.get(), F_OFD_SETLK, &whole) != 0) {
      if (errno != EAGAIN && errno != EACCES) throw system_error("lock", path.string());
      continue;
    }
    if (lock_) {
      take_over(path);
    } else {
      lock_ = std::move(file);
      own = path;
    }
  }
  take_over(own);
}

void StandaloneLog::take_over(const fs::path& journal) {
  journal_.emplace(
      journal, [this](const Json& event) { calls_.add(event); },
      [this](const Json& earlier) { calls_.recall(earlier); });
  calls_.finish_open_calls(*journal_);
}

void StandaloneLog::append(std::string_view event, Json fields) {
  const std::unique_lock lock = lock_yielding(mutex_);
  if (!journal_) throw Error("record", "a call", "the sidecar is stopping");
  journal_->append(event, std::move(fields));
}

void StandaloneLog::close() {
  const std::scoped_lock lock(mutex_);
  if (journal_) calls_.finish_open_calls(*journal_);
  journal_.reset();
}

}  // namespace mcpsidecar::record
