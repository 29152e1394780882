#include "mcpsidecar/sidecar/meter.hpp"

#include <algorithm>
#include <set>
#include <utility>

#include "mcpsidecar/mcp/protocol.hpp"

namespace mcpsidecar::sidecar {
namespace {

void for_each_figure(const Json& usage, const std::function<void(const std::string&, std::uint64_t)>& visit) {
  constexpr std::uint64_t kAbsurd = std::uint64_t{1} << 40U;
  static const std::set<std::string> kNames{
      "prompt_tokens",           "completion_tokens", "input_tokens",
      "output_tokens",           "total_tokens",      "cache_creation_input_tokens",
      "cache_read_input_tokens", "cached_tokens",     "cache_write_tokens"};
  for (const Json* part :
       {&usage, &member(usage, "prompt_tokens_details"), &member(usage, "input_tokens_details")}) {
    for (const auto& [name, value] : part->items()) {
      if (value.is_number() && value >= 0 && kNames.contains(name))
        visit(name, value < kAbsurd ? value.get<std::uint64_t>() : kAbsurd);
    }
  }
}

}  // namespace

void Meter::read_message(const Json& message) {
  if (on_message && message.is_object()) on_message(message);
  for (const Json* holder : {&message, &member(message, "response"), &member(message, "message")}) {
    if (const std::string name = text_member(*holder, "model"); !name.empty())
      model_ = text_prefix(name, 256);
    // Later figures are running totals.
    const Json& usage = member(*holder, "usage");
    for_each_figure(usage, [this](const std::string& name, std::uint64_t count) { figures_[name] = count; });
    const Json& iterations = member(usage, "iterations");
    if (!iterations.empty()) iterations_.clear();
    for (const Json& each : iterations)
      for_each_figure(each,
                      [this](const std::string& name, std::uint64_t count) { iterations_[name] += count; });
  }
}

void Meter::read_whole(std::string_view body) {
  read_message(parse_json(body, kMaxJsonDepth, mcp::kMaxParsedResponse).value_or(Json()));
}

void Meter::read_line(std::string_view line, bool whole) {
  const std::string_view data = whole && line.starts_with("data:") ? trim(line.substr(5)) : "";
  Json event;
  if (on_message || contains(data, "\"usage\"") || contains(data, "message_stop") ||
      contains(data, "\"error\"") || contains(data, "\"response\""))
    event = parse_json(data, kMaxJsonDepth, mcp::kMaxParsedResponse).value_or(Json());
  read_message(event);
  const Json& type = member(event, "type");
  if (type == "error" || type == "response.failed" || member(event, "error").is_object())
    error_ = text_prefix(data, 500);
  ended_ = ended_ || data == "[DONE]" || type == "message_stop" || type == "response.completed" ||
           type == "response.incomplete" || type == "response.failed";
  const bool only_usage =
      member(event, "usage").is_object() && member(event, "choices").empty() && !event.contains("error");
  if (hide_usage_ && !only_usage) passed_.append(line).push_back('\n');
}

std::string Meter::read_events(std::string_view bytes) {
  lines_.feed(bytes);
  return hide_usage_ ? std::exchange(passed_, {}) : std::string(bytes);
}

std::string Meter::finish_events() {
  lines_.finish();
  return std::exchange(passed_, {});
}

std::optional<Meter::Usage> Meter::usage() const {
  // The top-level counts leave out some iterations, such as a compaction.
  const auto figure = [&](const char* name) {
    return std::max(figures_.contains(name) ? figures_.at(name) : 0,
                    iterations_.contains(name) ? iterations_.at(name) : 0);
  };
  // Anthropic counts cached input apart.
  Usage usage{
      std::max(figure("prompt_tokens"), figure("input_tokens") + figure("cache_creation_input_tokens") +
                                            figure("cache_read_input_tokens")),
      std::max(figure("completion_tokens"), figure("output_tokens"))};
  usage.total = std::max(figure("total_tokens"), usage.input + usage.output);
  usage.cache_read = std::max(figure("cached_tokens"), figure("cache_read_input_tokens"));
  usage.cache_write = std::max(figure("cache_write_tokens"), figure("cache_creation_input_tokens"));
  return usage.total == 0 ? std::nullopt : std::optional(usage);
}

}  // namespace mcpsidecar::sidecar
