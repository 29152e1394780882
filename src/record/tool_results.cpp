#include "mcpsidecar/record/tool_results.hpp"

#include <charconv>

#include "mcpsidecar/base/text.hpp"

namespace mcpsidecar::record {
namespace {

void note_exit_code(std::int64_t code, ToolResult& result) {
  if (result.exit_code.value_or(0) == 0) result.exit_code = code;
}

bool read_exit_line(std::string_view line, ToolResult& result) {
  for (const std::string_view start : {"Process exited with code ", "Exit code: ", "Exit code "}) {
    std::int64_t code = 0;
    if (!line.starts_with(start) ||
        std::from_chars(line.data() + start.size(), line.data() + line.size(), code).ec != std::errc())
      continue;
    note_exit_code(code, result);
    return true;
  }
  return false;
}

// Codex starts a result with a few lines of its own, such as a random id and the time taken, and then
// "Output:".
std::string_view without_header(std::string_view text, ToolResult& result) {
  constexpr std::string_view kEnd = "\nOutput:";
  const size_t end = text.substr(0, 400).find(kEnd);
  if (end == std::string_view::npos || !contains(text.substr(0, end), "Wall time")) return text;
  for (const std::string_view line : split(text.substr(0, end), '\n')) {
    if (read_exit_line(line, result) || line.starts_with("Chunk ID") || line.starts_with("Wall time") ||
        line.starts_with("Original token count") || line == "Script completed")
      continue;
    result.failed = result.failed || line == "Script failed";
    result.text.append(line).push_back('\n');
  }
  text.remove_prefix(end + kEnd.size());
  return text.substr(text.starts_with('\n') ? 1 : 0);
}

// Test runners colour their output even for an agent.
std::string without_colours(std::string_view text) {
  std::string plain;
  for (size_t start = 0; (start = text.find("\x1b[")) != std::string_view::npos;) {
    const size_t end = text.find_first_not_of("0123456789;", start + 2);
    const bool is_colour = end != std::string_view::npos && text[end] == 'm';
    plain += text.substr(0, is_colour ? start : start + 2);
    text.remove_prefix(is_colour ? end + 1 : start + 2);
  }
  return plain.append(text);
}

// Only a result of the Responses API can be Codex's. In any other, such text is the command's own output.
enum class Source : std::uint8_t { kResponses, kOther };

void add_text(std::string_view whole, Source source, ToolResult& result) {
  constexpr int kDepth = 8;
  if (!result.text.empty() && !result.text.ends_with('\n')) result.text += '\n';
  const std::string_view text = source == Source::kResponses ? without_header(whole, result) : whole;
  if (source == Source::kOther || (text.size() < whole.size() && !whole.starts_with("Script "))) {
    result.text += text;
    return;
  }
  // A script of Codex's prints a command's result as JSON.
  const Json command = text.starts_with('{') ? parse_json(text, kDepth, 4 * kMiB).value_or(Json()) : Json();
  const Json& code = member(command.contains("metadata") ? command["metadata"] : command, "exit_code");
  if (code.is_number_integer()) note_exit_code(code, result);
  result.text += code.is_number_integer() && member(command, "output").is_string()
                     ? text_member(command, "output")
                     : text;
}

void add_part(const Json& part, Source source, ToolResult& result) {
  if (part.is_string()) return add_text(part.get_ref<const std::string&>(), source, result);
  if (part.contains("text")) return add_text(text_member(part, "text"), source, result);
  if (const Json& code = member(member(part, "outcome"), "exit_code"); code.is_number_integer())
    note_exit_code(code, result);
  if (part.contains("stdout"))
    result.text += text_member(part, "stdout") + text_member(part, "stderr");
  else if (part.is_object())
    add_text("[" + std::string(text_prefix(text_member(part, "type"), 64)) + "]", source, result);
}

}  // namespace

std::string answered_call(const Json& item) {
  const std::string type = text_member(item, "type");
  if (type == "tool_result") return text_member(item, "tool_use_id");
  if (type.ends_with("_output")) return text_member(item, item.contains("call_id") ? "call_id" : "id");
  return member(item, "role") == "tool" ? text_member(item, "tool_call_id") : "";
}

ToolResult read_tool_result(const Json& item) {
  ToolResult result{.id = answered_call(item),
                    .failed = member(item, "is_error") == true || member(item, "status") == "failed"};
  const Json& content = member(item, item.contains("output") ? "output" : "content");
  const Source source = text_member(item, "type").ends_with("_output") ? Source::kResponses : Source::kOther;
  if (content.is_array()) {
    for (const Json& part : content) add_part(part, source, result);
  } else {
    add_part(content, source, result);
  }
  // Claude Code starts the result of a command that failed with its exit code.
  if (member(item, "is_error") == true) read_exit_line(split_once(result.text, '\n').first, result);
  result.failed = result.failed || result.exit_code.value_or(0) != 0;
  result.text = without_colours(result.text);
  return result;
}

}  // namespace mcpsidecar::record
