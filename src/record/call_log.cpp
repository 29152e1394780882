#include "mcpsidecar/record/call_log.hpp"

#include <fmt/format.h>

namespace mcpsidecar::record {
namespace {

// What the summary calls each `error_type` that is a refusal.
const std::map<std::string, std::string> kRefusals{
    {"UnknownTool", "not listed"},
    {"UnknownResource", "not listed"},
    {"UnknownPrompt", "not listed"},
    {"RuleViolation", "argument rule"},
    {"UnknownState", "requestState not issued"},
    {"CallLimit", "call limit"},
    {"Withheld", "differs from the lock"},
    {"NotGranted", "input not granted"},
    {"RouteNotAllowed", "route not allowed"},
    {"PushNotAllowed", "push not allowed"},
    {"HostMismatch", "names another host"},
    {"UpgradeNotAllowed", "protocol upgrade"},
    {"TlsFailed", "TLS failed; does the client read SSL_CERT_FILE?"},
    {"ModelNotAllowed", "model not allowed"},
    {"ProviderToolNotAllowed", "provider's tool"},
    {"UrlInputNotAllowed", "URL input"},
    {"Uncheckable", "can't be checked"}};

std::string quoted(const Json& record, const std::string& key) {
  return printable(text_prefix(text_member(record, key), 160));
}

}  // namespace

bool is_refusal(const std::string& error_type) { return kRefusals.contains(error_type); }

std::string refusal_reason(const std::string& error_type) {
  return is_refusal(error_type) ? kRefusals.at(error_type) : "";
}

std::string subject_of(const Json& call) {
  if (call.contains("url")) return fmt::format("{} {}", quoted(call, "method"), quoted(call, "url"));
  const std::string type = text_member(call, "type");
  return type.empty()
             ? fmt::format("{} {} {}", quoted(call, "api"), quoted(call, "method"), quoted(call, "path"))
             : fmt::format("{} {}", quoted(call, "type"), quoted(call, type));
}

std::string CallLog::Totals::text(std::string_view service) const {
  if (service == "mcp") {
    const size_t others = calls - tool_calls - resource_reads;
    return fmt::format("{}, {}{}, {} failed", count_of(tool_calls, "tool call"),
                       count_of(resource_reads, "resource read"),
                       others == 0 ? "" : ", " + count_of(others, "other call"), failures);
  }
  if (service == "actions") return fmt::format("{}, {} failed", count_of(calls, "tool call"), failures);
  if (service == "git")
    return fmt::format(
        "{}, {} pushed{}, {} failed", count_of(calls, "request"), count_of(pushed.total(), "ref"),
        unconfirmed.total() == 0 ? "" : fmt::format(" and {} more that may have been", unconfirmed.total()),
        failures);
  if (service == "registries")
    return fmt::format("{} ({}) in {}, {} failed", count_of(package_files, "package file"),
                       format_size(package_bytes), count_of(calls, "request"), failures);
  const std::string spent =
      fmt::format(", {}{}", count_of(tokens, "token"), some_estimated ? " (some estimated)" : "");
  return fmt::format("{}{}, {} failed", count_of(calls, "call"), service == "model" ? spent : "", failures);
}

void CallLog::add(const Json& event) {
  const std::string kind = text_member(event, "event");
  const auto intent = kind == kind_.result ? pending_.find(text_member(event, "call")) : pending_.end();
  if (intent == pending_.end()) return recall(event);
  // A copy, since the call stays open if its record can't be written.
  Json record = intent->second;
  auto& members = record.get_ref<Json::object_t&>();
  members.insert(event.get_ref<const Json::object_t&>().begin(),
                 event.get_ref<const Json::object_t&>().end());
  for (const char* key : {"event", "seq", "call"}) members.erase(key);
  count(record);
  sink_(record);
  pending_.erase(intent);
}

void CallLog::recall(const Json& event) {
  const std::string kind = text_member(event, "event");
  if (kind == kind_.intent) pending_[text_member(event, "call")] = event;
  if (kind == kind_.result) pending_.erase(text_member(event, "call"));
}

void CallLog::finish_open_calls(Journal& journal) {
  finish_open_calls([&](std::string_view event, Json fields) { journal.append(event, std::move(fields)); });
}

void CallLog::finish_open_calls(const std::function<void(std::string_view, Json)>& append) {
  while (!pending_.empty()) {
    append(kind_.result,
           {{"call", pending_.begin()->first},
            {"success", false},
            {"error_type", "Unfinished"},
            {"error", kind_.result == kAction.result ? "the workload sent the model no result of this call"
                                                     : "the sidecar stopped before this call ended"}});
  }
}

void CallLog::count_refs(const Json& record) {
  const auto named = [&](const Json& ref) {
    return fmt::format("{} of {}", ref.is_string() ? printable(text_prefix(ref.get<std::string>(), 160)) : "",
                       quoted(record, "api"));
  };
  for (const Json& ref : member(record, "pushed")) totals_.pushed.add(named(ref));
  const std::string error_type = text_member(record, "error_type");
  if (record.contains("pushed") || is_refusal(error_type) || error_type == "NotRecorded") return;
  for (const Json& update : member(record, "refs")) totals_.unconfirmed.add(named(member(update, "ref")));
}

void CallLog::count(const Json& record) {
  const std::string type = text_member(record, "type");
  ++totals_.calls;
  if (type == "tool") ++totals_.tool_calls;
  if (type == "resource") ++totals_.resource_reads;
  if (const Json& tokens = member(record, "total_tokens"); tokens.is_number_unsigned())
    totals_.tokens += tokens.get<std::uint64_t>();
  if (member(record, "estimated") == true) totals_.some_estimated = true;
  if (const Json& size = member(record, "response_bytes");
      record.contains("sha256") && size.is_number_unsigned()) {
    ++totals_.package_files;
    totals_.package_bytes += size.get<Bytes>();
  }
  count_refs(record);
  if (member(record, "success") == true) return;

  ++totals_.failures;
  const std::string error_type = text_member(record, "error_type");
  if (is_refusal(error_type))
    totals_.refused.add(error_type == "PushNotAllowed"
                            ? fmt::format("a push to {} ({})", quoted(record, "api"), quoted(record, "error"))
                            : fmt::format("{} ({})", subject_of(record), refusal_reason(error_type)));
  if (error_type == "BudgetSpent" || error_type == "CallLimit")
    totals_.over_budget.add(quoted(record, "error"));
}

}  // namespace mcpsidecar::record
