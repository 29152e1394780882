#pragma once

#include <atomic>
#include <functional>
#include <mutex>
#include <optional>
#include <set>

#include "mcpsidecar/base/fd.hpp"
#include "mcpsidecar/record/run_record.hpp"

namespace mcpsidecar::run {

// What the threads of one run share: the record, a way to wake the main thread, and the first thing that went
// wrong.
class Watch {
 public:
  Watch(record::RunRecord& record, Bytes log_limit) : record_(record), log_limit_(log_limit) {}

  void notify() const { changed_.set(); }
  // For the main thread. Tests `done` after each notify() and each signal, and returns false at the deadline.
  bool until(const std::function<bool()>& done, Deadline deadline) const;

  // Asks for the run to be stopped. The first cause stands.
  void fail(record::Ending ending);
  [[nodiscard]] std::optional<record::Ending> failure() const;

  // These two store within the `logs` limit. If they can't, they fail the run and return false.
  bool store(const Fd& file, std::string_view bytes);
  bool journal(std::string_view event, Json fields);
  // For anything else that writes to the record.
  bool guard(const std::function<void()>& write);

  // Tells the user now, unless `subject` has come up before, or too many have.
  void say_once(const std::string& subject, const std::string& message);
  void say_no_more() { silent_ = true; }

  [[nodiscard]] record::RunRecord& record() const { return record_; }

 private:
  bool within_limit();

  record::RunRecord& record_;
  Bytes log_limit_;
  std::atomic<Bytes> stream_bytes_{0};
  std::atomic<bool> silent_{false};
  Event changed_;
  mutable std::mutex mutex_;
  std::optional<record::Ending> failure_;
  std::set<std::string> said_;
};

}  // namespace mcpsidecar::run
