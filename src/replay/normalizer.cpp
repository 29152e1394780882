#include "mcpsidecar/replay/normalizer.hpp"

#include <nlohmann/json.hpp>

#include "mcpsidecar/base/units.hpp"
#include "mcpsidecar/policy/secrets.hpp"
#include "mcpsidecar/record/tool_results.hpp"

namespace mcpsidecar::replay {
namespace {

constexpr std::string_view kUuid = "xxxxxxxx-xxxx-xxxx-xxxx-xxxxxxxxxxxx";
constexpr std::string_view kBareUuid = "xxxxxxxxxxxx4xxxxxxxxxxxxxxxxxxx";
constexpr std::string_view kDate = "dddd-dd-dd";
constexpr std::string_view kTime = "dd:dd:dd";
const Strings kRequestIds{"request_id", "trace_id", "span_id", "correlation_id", "idempotency_key", "nonce"};
// These fields identify the caller to a provider, and don't affect the model's output.
constexpr std::array kLabels{"client_metadata", "metadata", "prompt_cache_key", "safety_identifier", "user"};

bool is_alphanumeric(char c) { return std::isalnum(static_cast<unsigned char>(c)) != 0; }

// In a shape, d is a digit and x a hex digit.
bool starts_as(std::string_view text, std::string_view shape) {
  return text.size() >= shape.size() &&
         std::ranges::equal(shape, text.substr(0, shape.size()), [](char want, unsigned char c) {
           return want == 'd'   ? std::isdigit(c) != 0
                  : want == 'x' ? std::isxdigit(c) != 0
                                : want == static_cast<char>(c);
         });
}

size_t digits_at(std::string_view text) {
  return std::min(text.find_first_not_of("0123456789"), text.size());
}

size_t fraction_at(std::string_view text) {
  return starts_as(text, ".d") ? 1 + digits_at(text.substr(1)) : 0;
}

std::string_view uuid_at(std::string_view text) {
  for (const std::string_view shape : {kUuid, kBareUuid}) {
    if (starts_as(text, shape) && (text.size() == shape.size() || !is_alphanumeric(text[shape.size()])))
      return text.substr(0, shape.size());
  }
  return {};
}

// An escaped line end comes before a word too, in JSON within a string.
bool starts_word(std::string_view text, size_t at) {
  return at == 0 || !is_alphanumeric(text[at - 1]) || (at > 1 && text[at - 2] == '\\');
}

// requestId, request-id and request_id are one name.
std::string plain_name(std::string_view name) {
  std::string plain = lower(name);
  std::erase_if(plain, [](char c) { return c == '_' || c == '-'; });
  return plain;
}

// Claude Code adds system messages to a conversation that depend on timing, such as one after a slow command.
// Its mark for the prompt cache then moves to that message.
void drop_reminders(Json& body) {
  if (!member(body, "messages").is_array()) return;
  Json kept = Json::array();
  bool has_answer = false;
  for (Json& message : body["messages"]) {
    has_answer = has_answer || member(message, "role") == "assistant";
    if (has_answer && member(message, "role") == "system") continue;
    if (member(message, "content").is_array()) {
      for (Json& block : message["content"]) {
        if (block.is_object()) block.erase("cache_control");
      }
    }
    kept.push_back(std::move(message));
  }
  body["messages"] = std::move(kept);
}

}  // namespace

RequestNormalizer::RequestNormalizer(const Strings& ignored, const spec::AgentPreset* agent)
    : is_for_agent_(agent != nullptr), machine_labels_(agent != nullptr ? agent->machine_labels : Strings()) {
  for (const std::string& name : kRequestIds) ignored_[plain_name(name)] = false;
  for (const std::string& name : ignored) ignored_[plain_name(name)] = true;
}

std::string RequestNormalizer::renamed(std::string text,
                                       const std::map<std::string, std::string, std::less<>>& names) {
  for (size_t at = 0; at < text.size() && !names.empty(); ++at) {
    const auto found =
        starts_word(text, at) ? names.find(uuid_at(std::string_view(text).substr(at))) : names.end();
    if (found != names.end()) text.replace(at, found->first.size(), found->second);
  }
  return text;
}

void RequestNormalizer::add_span(Time start, Time end) {
  const auto seconds = [](Time time) {
    return static_cast<std::uint64_t>(std::chrono::system_clock::to_time_t(time));
  };
  spans_.push_back(
      {utc_timestamp(start).substr(0, 19), utc_timestamp(end).substr(0, 19), seconds(start), seconds(end)});
}

void RequestNormalizer::learn(std::string_view line, bool is_request) {
  for (size_t at = 0; at < line.size(); ++at) {
    if (const auto uuid = starts_word(line, at) ? uuid_at(line.substr(at)) : ""; !uuid.empty())
      issued_.emplace(uuid, !is_request);
  }
}

size_t RequestNormalizer::timestamp_length(std::string_view text) const {
  const auto any_span = [this](const auto& test) { return std::ranges::any_of(spans_, test); };
  if (starts_as(text, kDate)) {
    std::string stamp(text.substr(0, kDate.size()));
    const std::string_view rest = text.substr(kDate.size());
    const bool has_time = starts_as(rest, "Tdd:dd") || starts_as(rest, " dd:dd");
    const bool has_seconds = has_time && starts_as(rest.substr(1), kTime);
    if (has_time) stamp.append("T").append(rest.substr(1, has_seconds ? 8 : 5));
    const size_t size = stamp.size();
    const bool during = any_span([&](const Span& span) {
      return stamp >= span.first.substr(0, size) && stamp <= span.last.substr(0, size);
    });
    return during ? size + (has_seconds ? fraction_at(text.substr(size)) : 0) : 0;
  }
  // Seconds since 1970, or thousandths, millionths or billionths of them.
  const size_t digits = digits_at(text);
  if (digits < 10 || digits > 19 || digits % 3 != 1) return 0;
  const std::uint64_t seconds = parse_unsigned(text.substr(0, 10)).value_or(0);
  return any_span([&](const Span& span) { return seconds >= span.start && seconds <= span.end; })
             ? digits + fraction_at(text.substr(digits))
             : 0;
}

std::string RequestNormalizer::blurred(std::string_view text, Strings& ids) const {
  std::string result;
  for (size_t at = 0; at < text.size();) {
    const std::string_view rest = starts_word(text, at) ? text.substr(at) : "";
    const std::string_view uuid = uuid_at(rest);
    if (const auto known = issued_.find(uuid); !uuid.empty() && (known == issued_.end() || !known->second)) {
      ids.emplace_back(uuid);
      result += "<id>";
      at += uuid.size();
    } else if (const size_t reading = timestamp_length(rest); reading > 0) {
      result += "<now>";
      at += reading;
    } else if (rest.starts_with(policy::kPlaceholder)) {
      result += "<placeholder>";
      at =
          std::min(text.find_first_not_of("0123456789abcdef", at + policy::kPlaceholder.size()), text.size());
    } else if (std::ranges::any_of(machine_labels_,
                                   [&](const std::string& label) { return rest.starts_with(label); })) {
      result += "<machine>";
      at = std::min(text.find('\n', at), text.size());
    } else {
      result += text[at++];
    }
  }
  return result;
}

void RequestNormalizer::mask_volatile(Json& value, Strings& ids) const {
  if (value.is_string()) value = blurred(value.get_ref<const std::string&>(), ids);
  if (value.is_number() && timestamp_length(to_text(value)) > 0) value = "<now>";
  if (!value.is_structured()) return;
  for (const auto& [name, each] : value.items()) {
    const Json& id = each.is_array() && each.size() == 1 ? each[0] : each;
    const auto ignored = value.is_object() ? ignored_.find(plain_name(name)) : ignored_.end();
    if (ignored == ignored_.end() || (!ignored->second && id.is_structured())) {
      mask_volatile(each, ids);
      continue;
    }
    ids.push_back(id.is_string() ? id.get<std::string>() : "");
    each = "<id>";
  }
}

Json RequestNormalizer::of(Json request, Strings& ids) const {
  for (const char* label : kLabels) {
    if (member(request, "kind") == "model" && member(request, "json").is_object())
      request["json"].erase(label);
  }
  if (is_for_agent_ && member(request, "kind") == "model" && request.contains("json")) {
    drop_reminders(request["json"]);
    record::for_each_tool_result(request["json"], [](Json& item) {
      const record::ToolResult result = record::read_tool_result(item);
      item = {{"result_of", result.id},
              {"failed", result.failed},
              {"exit_code", result.exit_code ? Json(*result.exit_code) : Json()}};
    });
  }
  for (const char* name : {"path", "query", "json", "form", "text"}) {
    if (request.contains(name)) mask_volatile(request[name], ids);
  }
  return request;
}

}  // namespace mcpsidecar::replay
