#include "mcpsidecar/sidecar/tool_call_reader.hpp"

#include <fmt/ranges.h>

#include <nlohmann/json.hpp>

#include "mcpsidecar/base/text.hpp"

namespace mcpsidecar::sidecar {
namespace {

constexpr size_t kMaxPartialCalls = 256;
constexpr Bytes kMaxPartialBytes = 8 * kMiB;

std::string as_argument_text(const Json& value) {
  if (value.is_null()) return "";
  return value.is_string() ? value.get<std::string>() : to_text(value);
}

std::int64_t index_in(const Json& index) { return index.is_number_integer() ? index.get<std::int64_t>() : 0; }

// Codex's model writes JavaScript, which runs a command as `tools.exec_command({cmd: "..."})`.
Strings commands_in_script(std::string_view script) {
  Strings commands;
  for (size_t at = 0; (at = script.find("cmd", at)) != std::string_view::npos;) {
    const size_t open = script.find_first_not_of("\"': ", at + 3);
    const std::string_view between = script.substr(at + 3, open - at - 3);
    at += 3;
    if (open == std::string_view::npos || !contains(between, ":") || !between.ends_with('"')) continue;
    for (at = open; at < script.size() && script[at] != '"';) at += script[at] == '\\' ? 2 : 1;
    if (const auto text = parse_json(script.substr(open - 1, at - open + 2))) commands.push_back(*text);
  }
  return commands;
}

}  // namespace

std::string subject_of(const ToolCall& call) {
  const Json arguments = parse_json(call.arguments, kMaxJsonDepth, 4 * kMiB).value_or(Json());
  if (!arguments.is_object()) {
    const Strings commands = commands_in_script(call.arguments);
    if (!commands.empty()) return fmt::format("{}", fmt::join(commands, "\n"));
    // Such a script may start with a line of settings.
    return call.arguments.starts_with("// @exec:") ? std::string(split_once(call.arguments, '\n').second)
                                                   : "";
  }
  for (const std::string key : {"command", "cmd", "commands", "pattern", "file_path", "path"}) {
    const Json& value = member(arguments, key);
    if (value.is_string()) return value;
    Strings words;
    for (const Json& word : value)
      words.push_back(key == "commands" ? as_argument_text(word) : shell_quote(as_argument_text(word)));
    if (!words.empty()) return fmt::format("{}", fmt::join(words, key == "commands" ? "\n" : " "));
  }
  return "";
}

ToolCall* ToolCallReader::partial(const Json& choice, const Json& index) {
  const std::pair key(index_in(choice), index_in(index));
  return partial_.size() < kMaxPartialCalls || partial_.contains(key) ? &partial_[key] : nullptr;
}

void ToolCallReader::read_choice(const Json& choice, std::vector<ToolCall>& complete) {
  const auto call_in = [](const Json& each) -> ToolCall {
    const bool is_custom = each.contains("custom");
    const Json& tool = member(each, is_custom ? "custom" : "function");
    return {text_member(each, "id"), text_member(tool, "name"),
            as_argument_text(member(tool, is_custom ? "input" : "arguments"))};
  };
  for (const Json& each : member(member(choice, "message"), "tool_calls")) complete.push_back(call_in(each));
  const Json& number = member(choice, "index");
  for (const Json& each : member(member(choice, "delta"), "tool_calls")) {
    ToolCall* call = partial(number, member(each, "index"));
    if (call == nullptr) continue;
    const ToolCall piece = call_in(each);
    // Some servers give every call the index 0.
    if (!piece.id.empty() && !call->id.empty() && piece.id != call->id)
      complete.push_back(std::exchange(*call, {}));
    if (call->id.empty()) call->id = piece.id;
    if (call->name.empty()) call->name = piece.name;
    partial_bytes_ += piece.arguments.size();
    if (partial_bytes_ <= kMaxPartialBytes) call->arguments += piece.arguments;
  }
  if (text_member(choice, "finish_reason").empty()) return;
  for (auto each = partial_.begin(); each != partial_.end();) {
    if (each->first.first == index_in(number))
      complete.push_back(std::move(partial_.extract(each++).mapped()));
    else
      ++each;
  }
}

void ToolCallReader::read_block_event(const Json& event, std::vector<ToolCall>& complete) {
  const Json& index = member(event, "index");
  if (const Json& block = member(event, "content_block"); member(block, "type") == "tool_use") {
    if (ToolCall* call = partial(0, index))
      *call = {text_member(block, "id"), text_member(block, "name"),
               member(block, "input").empty() ? "" : to_text(block["input"])};
  }
  const auto found = partial_.find({0, index_in(index)});
  if (found == partial_.end()) return;
  const std::string piece = text_member(member(event, "delta"), "partial_json");
  partial_bytes_ += piece.size();
  if (partial_bytes_ <= kMaxPartialBytes) found->second.arguments += piece;
  if (member(event, "type") == "content_block_stop")
    complete.push_back(std::move(partial_.extract(found).mapped()));
}

void ToolCallReader::read_item(const Json& item, std::vector<ToolCall>& complete) {
  const std::string type = text_member(item, "type");
  // The provider's own tools have no `call_id`, since the client doesn't answer them.
  const std::string id = text_member(item, type == "tool_use" ? "id" : "call_id");
  if (id.empty() || (type != "tool_use" && !type.ends_with("_call"))) return;
  ToolCall& call = complete.emplace_back(id, item.contains("name") ? text_member(item, "name") : type);
  for (const char* key : {"arguments", "input", "action", "actions", "operation"}) {
    if (call.arguments.empty()) call.arguments = as_argument_text(member(item, key));
  }
}

std::vector<ToolCall> ToolCallReader::read(const Json& message) {
  std::vector<ToolCall> complete;
  const std::string type = text_member(message, "type");
  for (const Json& choice : member(message, "choices")) read_choice(choice, complete);
  if (type.starts_with("content_block_")) read_block_event(message, complete);
  if (type == "response.output_item.done") {
    has_read_an_item_ = true;
    read_item(member(message, "item"), complete);
  }
  const Json& whole =
      type == "response.completed" && !has_read_an_item_ ? member(message, "response") : message;
  for (const char* key : {"output", "content"}) {
    for (const Json& item : member(whole, key)) read_item(item, complete);
  }
  return complete;
}

}  // namespace mcpsidecar::sidecar
