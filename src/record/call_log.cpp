#include "mcpsidecar/record/call_log.hpp"

#include <fmt/format.h>

namespace mcpsidecar::record {
namespace {

// What the summary calls each `error_type` that is a refusal.
const std::map<std::string, std::string> kRefusals{{"UnknownTool", "not listed"},
                                                   {"UnknownResource", "not listed"},
                                                   {"UnknownPrompt", "not listed"},
                                                   {"RuleViolation", "argument rule"},
                                                   {"CallLimit", "call limit"},
                                                   {"Withheld", "differs from the lock"},
                                                   {"NotGranted", "input not granted"},
                                                   {"RouteNotAllowed", "route not allowed"},
                                                   {"ModelNotAllowed", "model not allowed"},
                                                   {"ProviderToolNotAllowed", "provider's tool"},
                                                   {"UrlInputNotAllowed", "URL input"},
                                                   {"Uncheckable", "can't be checked"}};

std::string quoted(const Json& record, const std::string& key) {
  return printable(text_prefix(text_member(record, key), 160));
}

}  // namespace

bool is_refusal(const std::string& error_type) { return kRefusals.contains(error_type); }

void CallLog::add(const Json& event) {
  const std::string kind = text_member(event, "event");
  const auto intent = kind == kind_.result ? pending_.find(text_member(event, "call")) : pending_.end();
  if (intent != pending_.end()) {
    Json record = intent->second;
    for (const auto& [key, value] : event.items()) record.emplace(key, value);
    for (const char* key : {"event", "seq", "call"}) record.erase(key);
    count(record);
    file_.append(record);
  }
  recall(event);
}

void CallLog::recall(const Json& event) {
  const std::string kind = text_member(event, "event");
  if (kind == kind_.intent) pending_[text_member(event, "call")] = event;
  if (kind == kind_.result) pending_.erase(text_member(event, "call"));
}

void CallLog::finish_open_calls(Journal& journal) {
  while (!pending_.empty()) {
    journal.append(kind_.result, {{"call", pending_.begin()->first},
                                  {"success", false},
                                  {"error_type", "Unfinished"},
                                  {"error", "the sidecar stopped before this call ended"}});
  }
}

void CallLog::count(const Json& record) {
  const std::string type = text_member(record, "type");
  ++totals_.calls;
  if (type == "tool") ++totals_.tool_calls;
  if (type == "resource") ++totals_.resource_reads;
  if (const Json& tokens = member(record, "total_tokens"); tokens.is_number_unsigned())
    totals_.tokens += tokens.get<std::uint64_t>();
  if (member(record, "estimated") == true) totals_.some_estimated = true;
  if (member(record, "success") == true) return;

  ++totals_.failures;
  const std::string error_type = text_member(record, "error_type");
  const std::string what = type.empty() ? fmt::format("{} {} {}", quoted(record, "api"),
                                                      quoted(record, "method"), quoted(record, "path"))
                                        : fmt::format("{} {}", quoted(record, "type"), quoted(record, type));
  if (const auto found = kRefusals.find(error_type); found != kRefusals.end())
    totals_.refused.add(fmt::format("{} ({})", what, found->second));
  if (error_type == "BudgetSpent" || error_type == "CallLimit")
    totals_.over_budget.add(quoted(record, "error"));
}

}  // namespace mcpsidecar::record
