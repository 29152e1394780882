#pragma once

#include <map>
#include <string>

#include <nlohmann/json.hpp>

#include "mcpsidecar/record/journal.hpp"

namespace mcpsidecar::record {

// The two events of an MCP call. They share `call`, an id.
inline constexpr std::string_view kCallIntent = "mcp_intent";
inline constexpr std::string_view kCallResult = "mcp_result";

// The audit log: a view of the journal with one record a call, made of its intent and its result.
class CallLog {
 public:
  struct Totals {
    size_t tool_calls = 0;
    size_t resource_reads = 0;
    size_t failures = 0;
  };

  explicit CallLog(const fs::path& path) : file_(path) {}

  void add(const Json& event);
  // For an event from before: notes whether its call is open, and writes nothing.
  void recall(const Json& event);
  // Gives each call that has no result a failed one, through `journal`. It may have reached its upstream.
  void finish_open_calls(Journal& journal);

  [[nodiscard]] const Totals& totals() const { return totals_; }

 private:
  void write(const Json& intent, const Json& result);

  LineFile file_;
  std::map<std::string, Json> pending_;
  Totals totals_;
};

}  // namespace mcpsidecar::record
