#include "mcpsidecar/sidecar/action_log.hpp"

#include <algorithm>

#include "mcpsidecar/record/actions.hpp"
#include "mcpsidecar/record/tool_results.hpp"

namespace mcpsidecar::sidecar {

void ActionLog::record_call(const ToolCall& call) {
  constexpr size_t kMaxOpen = 4096;
  const Open open{random_hex(8), Clock::now()};
  Json fields{{"call", open.event_id},
              {"type", "tool"},
              {"tool", text_prefix(call.name, 128)},
              {"tool_call_id", text_prefix(call.id, 256)}};
  record::set_action_text(fields, "arguments", call.arguments);
  record::set_action_text(fields, "subject", subject_of(call));
  record_or_refuse(recorder_, record::kAction.intent, std::move(fields), "the model's reply is withheld");
  const std::scoped_lock lock(mutex_);
  if (open_.size() == kMaxOpen)
    open_.erase(std::ranges::min_element(open_, {}, [](const auto& each) { return each.second.started; }));
  open_[sha256_hex(call.id)] = open;
}

void ActionLog::record_results(const Json& request) {
  const std::scoped_lock lock(mutex_);
  if (open_.empty()) return;
  std::vector<const Json*> items;
  record::for_each_tool_result(request, [&](const Json& item) { items.push_back(&item); });
  // Some servers use an id again, so the last result with that id counts.
  std::vector<std::pair<Open, const Json*>> answered;
  for (auto item = items.rbegin(); item != items.rend() && !open_.empty(); ++item) {
    if (const auto open = open_.extract(sha256_hex(record::answered_call(**item))))
      answered.emplace(answered.begin(), open.mapped(), *item);
  }
  for (const auto& [open, item] : answered) {
    const record::ToolResult result = record::read_tool_result(*item);
    Json fields{
        {"call", open.event_id},
        {"success", !result.failed},
        {"duration_ms", std::chrono::duration_cast<Milliseconds>(Clock::now() - open.started).count()}};
    record::set_action_text(fields, "result", result.text);
    if (result.exit_code) fields["exit_code"] = *result.exit_code;
    if (result.failed) fields["error_type"] = "ToolError";
    record_or_refuse(recorder_, record::kAction.result, std::move(fields), "the call was not made");
  }
}

}  // namespace mcpsidecar::sidecar
