#pragma once

#include <map>

#include <nlohmann/json.hpp>

#include "mcpsidecar/record/events.hpp"
#include "mcpsidecar/record/journal.hpp"
#include "mcpsidecar/record/tally.hpp"

namespace mcpsidecar::record {

// Whether a call with this `error_type` was turned away by the policy.
bool is_refusal(const std::string& error_type);
// Why, in a few words. Empty for any other error.
std::string refusal_reason(const std::string& error_type);
// What a call was to, such as "tool search" or "openai POST /responses". Safe for a terminal.
std::string subject_of(const Json& call);

// What the sidecar may serve, and the log that each has in a run directory.
struct CallFile {
  const char* service;
  CallKind kind;
  const char* name;
};
inline constexpr std::array<CallFile, 3> kCallFiles{{{"mcp", kMcpCall, "mcp-sidecar-tool-calls.jsonl"},
                                                     {"model", kModelCall, "model-calls.jsonl"},
                                                     {"credentials", kApiCall, "api-calls.jsonl"}}};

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

    // As a summary says it. `service` is that of a CallFile.
    [[nodiscard]] std::string text(std::string_view service) const;
  };

  CallLog(const CallKind& kind, const fs::path& path) : CallLog(kind, path.filename(), appender(path)) {}
  // Gives each record to `sink`, in place of a file.
  CallLog(const CallKind& kind, std::string name, Journal::View sink)
      : kind_(kind), name_(std::move(name)), sink_(std::move(sink)) {}

  void add(const Json& event);
  // For an event from before: notes whether its call is open, and writes nothing.
  void recall(const Json& event);
  // Gives each call that has no result a failed one, through `journal`. It may have reached its upstream.
  void finish_open_calls(Journal& journal);
  void finish_open_calls(const std::function<void(std::string_view event, Json fields)>& append);

  [[nodiscard]] const Totals& totals() const { return totals_; }
  [[nodiscard]] const std::string& file_name() const { return name_; }

 private:
  void count(const Json& record);

  CallKind kind_;
  std::string name_;
  Journal::View sink_;
  std::map<std::string, Json> pending_;
  Totals totals_;
};

}  // namespace mcpsidecar::record
