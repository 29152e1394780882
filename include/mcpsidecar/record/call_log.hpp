#pragma once

#include <map>

#include <nlohmann/json.hpp>

#include "mcpsidecar/record/events.hpp"
#include "mcpsidecar/record/journal.hpp"
#include "mcpsidecar/record/tally.hpp"

namespace mcpsidecar::record {

// Whether a call with this `error_type` was refused by the policy.
bool is_refusal(const std::string& error_type);
// A short reason for a refusal. Empty for an `error_type` that isn't one.
std::string refusal_reason(const std::string& error_type);
// Names a call's target, such as "tool search" or "openai POST /responses". Safe to print on a terminal.
std::string subject_of(const Json& call);

// A service of the sidecar, and the name of its call log in a run directory.
struct CallFile {
  const char* service;
  CallKind kind;
  const char* name;
};
inline constexpr std::array<CallFile, 6> kCallFiles{{{"mcp", kMcpCall, "mcp-sidecar-tool-calls.jsonl"},
                                                     {"model", kModelCall, "model-calls.jsonl"},
                                                     {"credentials", kApiCall, "api-calls.jsonl"},
                                                     {"git", kGitCall, "git-calls.jsonl"},
                                                     {"registries", kRegistryCall, "registry-calls.jsonl"},
                                                     {"actions", kAction, "actions.jsonl"}}};

// A log derived from the journal, with one record for each call of one kind. A record merges the call's
// intent event and its result event.
class CallLog {
 public:
  struct Totals {
    size_t calls = 0;
    size_t tool_calls = 0;
    size_t resource_reads = 0;
    size_t failures = 0;
    std::uint64_t tokens = 0;
    bool some_estimated = false;
    size_t package_files = 0;
    Bytes package_bytes = 0;
    // The refs that a git server took, and those of pushes whose outcome never came.
    Tally pushed;
    Tally unconfirmed;
    // Calls that the policy refused, and calls that exceeded a budget. A call over a tool's call limit is in
    // both.
    Tally refused;
    Tally over_budget;

    // The totals as the run's summary prints them. `service` is a CallFile::service.
    [[nodiscard]] std::string text(std::string_view service) const;
  };

  CallLog(const CallKind& kind, const fs::path& path) : CallLog(kind, path.filename(), appender(path)) {}
  // Gives each record to `sink`, in place of a file.
  CallLog(const CallKind& kind, std::string name, Journal::View sink)
      : kind_(kind), name_(std::move(name)), sink_(std::move(sink)) {}

  void add(const Json& event);
  // Like add(), for an event that was logged earlier: tracks whether its call is open, and writes nothing.
  void recall(const Json& event);
  // Appends a failed result for each call that has none. Such a call may still have reached its upstream.
  void finish_open_calls(Journal& journal);
  void finish_open_calls(const std::function<void(std::string_view event, Json fields)>& append);

  [[nodiscard]] const Totals& totals() const { return totals_; }
  [[nodiscard]] const std::string& file_name() const { return name_; }

 private:
  void count(const Json& record);
  void count_refs(const Json& record);

  CallKind kind_;
  std::string name_;
  Journal::View sink_;
  std::map<std::string, Json> pending_;
  Totals totals_;
};

}  // namespace mcpsidecar::record
