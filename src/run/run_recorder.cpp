#include "mcpsidecar/run/run_recorder.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "mcpsidecar/base/log.hpp"
#include "mcpsidecar/record/actions.hpp"
#include "mcpsidecar/record/events.hpp"

namespace mcpsidecar::run {

using record::Outcome;

void RunRecorder::print_once(const std::string& subject, const std::string& message) {
  constexpr size_t kMost = 20;
  std::unique_lock lock(mutex_);
  if (silent_ || said_.size() > kMost || !said_.insert(subject).second) return;
  const bool too_many = said_.size() > kMost;
  lock.unlock();
  log::status("{}",
              too_many ? "more is being refused; the record has it all" : record_.redactor().text(message));
}

bool RunRecorder::guard(const std::function<void()>& write) {
  try {
    write();
    return true;
  } catch (const Error& error) {
    monitor_.fail({Outcome::kLimitExceeded, record::kOwnFailure,
                   fmt::format("the record can't be kept: {}", error.what()),
                   "free some disk space, or use another --base-directory"});
    return false;
  }
}

bool RunRecorder::within_limit() {
  if (stream_bytes_ + record_.journal().size() <= log_limit_) return true;
  monitor_.fail({Outcome::kLimitExceeded, record::kOwnFailure,
                 fmt::format("stdout, stderr and the journal passed {}, and the rest was not stored",
                             format_size(log_limit_)),
                 "raise `logs` under [limits]"});
  return false;
}

bool RunRecorder::store(const Fd& file, std::string_view bytes) {
  stream_bytes_ += bytes.size();
  return within_limit() && guard([&] { write_all(file.get(), bytes, "a stream"); });
}

bool RunRecorder::journal(std::string_view event, Json fields) {
  // Past the limit, an event of something that has already happened is still stored. Only new calls are
  // refused.
  if (!within_limit() && std::ranges::count(record::kIntents, event) != 0) return false;
  record::mask_event(fields, record_.redactor());
  if (event == record::kAction.intent || event == record::kAction.result)
    record::shorten_action_texts(fields);
  return guard([&] { record_.journal().append(event, std::move(fields)); });
}

void RunRecorder::record_check(const std::string& role, const link::CheckReport& report) {
  Json entry{{"duration_us", report.microseconds}, {"layers", Json::array()}};
  for (const auto& [layer, in_force, evidence] : report.checks) {
    entry["layers"].push_back({{"layer", spec::info_of(layer).name},
                               {"in_force", in_force},
                               {"waived", waived_.contains(layer)},
                               {"evidence", evidence}});
  }
  const std::scoped_lock lock(mutex_);
  checks_[role] = entry;
  entry["container"] = role;
  journal("containment_check", std::move(entry));
  guard([this] { record_.write("containment.json", to_document(checks_)); });
}

}  // namespace mcpsidecar::run
