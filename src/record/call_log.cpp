#include "mcpsidecar/record/call_log.hpp"

#include <utility>

namespace mcpsidecar::record {

void CallLog::add(const Json& event) {
  const std::string kind = text_member(event, "event");
  if (kind == kCallIntent) pending_[text_member(event, "call")] = event;
  if (kind != kCallResult) return;
  if (const auto intent = pending_.extract(text_member(event, "call"))) write(intent.mapped(), event);
}

void CallLog::close() {
  for (const auto& [id, intent] : std::exchange(pending_, {})) {
    write(
        intent,
        {{"success", false}, {"error_type", "Unfinished"}, {"error", "the run ended before this call did"}});
  }
}

void CallLog::write(const Json& intent, const Json& result) {
  Json record = Json::object();
  for (const char* key : {"timestamp_utc", "type", "tool", "resource", "arguments"}) {
    if (intent.contains(key)) record[key] = intent[key];
  }
  for (const char* key :
       {"success", "result_length", "result_preview", "error_type", "error", "duration_ms"}) {
    if (result.contains(key)) record[key] = result[key];
  }
  ++(text_member(intent, "type") == "tool" ? totals_.tool_calls : totals_.resource_reads);
  if (member(result, "success") != true) ++totals_.failures;
  file_.append(record);
}

}  // namespace mcpsidecar::record
