#include "mcpsidecar/record/call_log.hpp"

#include <utility>

namespace mcpsidecar::record {

void CallLog::add(const Json& event) {
  const auto intent = pending_.find(text_member(event, "call"));
  if (text_member(event, "event") == kCallResult && intent != pending_.end()) write(intent->second, event);
  recall(event);
}

void CallLog::recall(const Json& event) {
  const std::string kind = text_member(event, "event");
  if (kind == kCallIntent) pending_[text_member(event, "call")] = event;
  if (kind == kCallResult) pending_.erase(text_member(event, "call"));
}

void CallLog::finish_open_calls(Journal& journal) {
  while (!pending_.empty()) {
    journal.append(kCallResult, {{"call", pending_.begin()->first},
                                 {"success", false},
                                 {"error_type", "Unfinished"},
                                 {"error", "the sidecar stopped before this call ended"}});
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
