#pragma once

#include <map>

#include <nlohmann/json.hpp>

#include "mcpsidecar/record/events.hpp"
#include "mcpsidecar/record/journal.hpp"
#include "mcpsidecar/record/tally.hpp"

namespace mcpsidecar::record {

// Whether a call with this `error_type` was turned away by the policy.
bool is_refusal(const std::string& error_type);

// A view of the journal with one record for each call of one kind, made of its intent and its result.
class CallLog {
 public:
  struct Totals {
    size_t calls = 0;
    size_t tool_calls = 0;
    size_t resource_reads = 0;
    size_t failures = 0;
    std::uint64_t tokens = 0;
    bool some_estimated = false;
    // Calls that the policy turned away, and those that found a budget spent. A tool's call limit is both.
    Tally refused;
    Tally over_budget;
  };

  CallLog(const CallKind& kind, const fs::path& path) : kind_(kind), name_(path.filename()), file_(path) {}

  void add(const Json& event);
  // For an event from before: notes whether its call is open, and writes nothing.
  void recall(const Json& event);
  // Gives each call that has no result a failed one, through `journal`. It may have reached its upstream.
  void finish_open_calls(Journal& journal);

  [[nodiscard]] const Totals& totals() const { return totals_; }
  [[nodiscard]] const std::string& file_name() const { return name_; }

 private:
  void count(const Json& record);

  CallKind kind_;
  std::string name_;
  LineFile file_;
  std::map<std::string, Json> pending_;
  Totals totals_;
};

}  // namespace mcpsidecar::record
