#include "mcpsidecar/run/watch.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "mcpsidecar/base/interrupt.hpp"
#include "mcpsidecar/base/log.hpp"
#include "mcpsidecar/record/events.hpp"

namespace mcpsidecar::run {

using record::Outcome;

bool Watch::until(const std::function<bool()>& done, Deadline deadline) const {
  using namespace std::chrono_literals;
  for (;;) {
    changed_.clear();
    // The signal's descriptor stays readable, so from then on a second Ctrl-C is looked for at intervals.
    const bool interrupted = interrupt::count() > 0;
    if (done()) return true;
    if (Clock::now() >= deadline) return false;
    std::array<pollfd, 2> fds{{{changed_.fd(), POLLIN, 0}, {interrupted ? -1 : interrupt::fd(), POLLIN, 0}}};
    poll_until(fds, interrupted ? std::min(deadline, Clock::now() + 50ms) : deadline);
  }
}

void Watch::fail(record::Ending ending) {
  const std::scoped_lock lock(mutex_);
  if (!failure_) failure_ = std::move(ending);
  notify();
}

std::optional<record::Ending> Watch::failure() const {
  const std::scoped_lock lock(mutex_);
  return failure_;
}

void Watch::say_once(const std::string& subject, const std::string& message) {
  constexpr size_t kMost = 20;
  std::unique_lock lock(mutex_);
  if (silent_ || said_.size() > kMost || !said_.insert(subject).second) return;
  const bool too_many = said_.size() > kMost;
  lock.unlock();
  log::status("{}",
              too_many ? "more is being refused; the record has it all" : record_.redactor().text(message));
}

bool Watch::guard(const std::function<void()>& write) {
  try {
    write();
    return true;
  } catch (const Error& error) {
    fail({Outcome::kLimitExceeded, record::kOwnFailure,
          fmt::format("the record can't be kept: {}", error.what()),
          "free some disk space, or use another --base-directory"});
    return false;
  }
}

bool Watch::within_limit() {
  if (stream_bytes_ + record_.journal().size() <= log_limit_) return true;
  fail({Outcome::kLimitExceeded, record::kOwnFailure,
        fmt::format("stdout, stderr and the journal passed {}, and the rest was not stored",
                    format_size(log_limit_)),
        "raise `logs` under [limits]"});
  return false;
}

bool Watch::store(const Fd& file, std::string_view bytes) {
  stream_bytes_ += bytes.size();
  return within_limit() && guard([&] { write_all(file.get(), bytes, "a stream"); });
}

bool Watch::journal(std::string_view event, Json fields) {
  // Past the limit, an event of something that has already happened is still stored. Only new calls are
  // refused.
  if (!within_limit() && std::ranges::count(record::kIntents, event) != 0) return false;
  record::mask_event(fields, record_.redactor());
  return guard([&] { record_.journal().append(event, std::move(fields)); });
}

}  // namespace mcpsidecar::run
