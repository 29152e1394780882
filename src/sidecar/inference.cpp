#include "mcpsidecar/sidecar/inference.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <set>

#include "mcpsidecar/base/pattern.hpp"
#include "mcpsidecar/sidecar/rules.hpp"

namespace mcpsidecar::sidecar {
namespace {

using spec::ModelRules;

// The tools that the client runs, or that reach nothing. Any other type counts as the provider's, so that one
// that is invented later is refused.
const Strings kClientTools{"",
                           "function",
                           "custom",
                           "namespace",
                           "local_shell",
                           "apply_patch",
                           "computer",
                           "computer_use_preview",
                           "clock",
                           "tool_search",
                           "bash_2*",
                           "text_editor_2*",
                           "computer_2*",
                           "computer_toolset_2*",
                           "browser_toolset_2*",
                           "memory_2*",
                           "tool_search_tool_*",
                           "wait_2*"};

// Members of a request that switch on one of the provider's tools. The last two are other providers' ways.
const std::map<std::string, std::string> kSwitches{{"mcp_servers", "mcp"},
                                                   {"web_search_options", "web_search"},
                                                   {"container", "code_execution"},
                                                   {"data_sources", "data_sources"},
                                                   {"search_parameters", "web_search"}};

// OpenRouter's plugins that only rework the request or the reply.
const Strings kLocalPlugins{"response-healing", "context-compression", "file-parser", "moderation"};

// Members that hold the caller's own data or schemas, or what the provider found earlier. Nothing in them is
// acted on.
const std::set<std::string> kInert{"metadata",    "parameters",    "input_schema", "schema",
                                   "json_schema", "output_schema", "annotations",  "citations"};

size_t count_members(const Json& value) {
  if (!value.is_structured()) return 0;
  size_t count = value.is_object() ? value.size() : 0;
  for (const Json& each : value) count += count_members(each);
  return count;
}

// Parsers differ on which of two members of one name counts.
bool repeats_a_member(std::string_view text, const Json& parsed) {
  size_t colons = 0;
  scan_structure(text, [&](size_t at, int /*depth*/) { colons += static_cast<size_t>(text[at] == ':'); });
  return colons != count_members(parsed);
}

// Some parsers match names whatever their case, and fold U+017F and U+212A to s and k.
void refuse_ambiguous_key(const std::string& key) {
  static const std::set<std::string> kWatched{"model",      "models", "tools",  "type",
                                              "url",        "source", "stream", "stream_options",
                                              "background", "prompt", "plugins"};
  const std::string plain = lower(key);
  if (contains(key, "\u017f") || contains(key, "\u212a") ||
      (plain != key && (kWatched.contains(plain) || kSwitches.contains(plain) || plain.ends_with("_url"))))
    throw Refusal("Uncheckable",
                  fmt::format("the request has the member {}, which could be taken for another",
                              to_text(text_prefix(key, 80))));
}

// Whether `value` describes a change to the tools: it holds lists of tools under keys such as "add".
bool is_change_of_tools(const Json& value) {
  return std::all_of(value.begin(), value.end(),
                     [](const Json& each) { return each.is_array() || each.is_null(); });
}

bool is_set(const Json& value) { return !value.is_null() && !(value.is_array() && value.empty()); }

}  // namespace

Inference::Inference(std::string_view text)
    : text_(text), body_(parse_json(text, kMaxJsonDepth, kMaxParsed).value_or(Json())) {}

void Inference::use_provider_tool(const std::string& type, const ModelRules& rules) {
  // A grant covers the dated and preview forms of its tool.
  const auto grants = [&](const std::string& name) {
    return pattern_matches(name, type) || type.starts_with(name + "_");
  };
  if (std::ranges::none_of(rules.provider_tools, grants)) {
    throw Refusal("ProviderToolNotAllowed",
                  fmt::format("{} would run at the provider, outside the sandbox. The spec can grant it with "
                              "provider_tools under [model]",
                              to_text(type)));
  }
  open_ended_ = true;
}

void Inference::check_model(const std::string& name, const ModelRules& rules) {
  if (name.size() > 1024 || !any_pattern_matches(rules.allowed_models, name)) {
    throw Refusal("ModelNotAllowed",
                  fmt::format("the model {} is not allowed. The spec allows: {}",
                              to_text(text_prefix(name, 128)), fmt::join(rules.allowed_models, ", ")));
  }
  // These models search the web even if the request names no tool.
  for (const char* searching : {"*-search", "*-search-*", "*deep-research*", "*:online*"}) {
    if (pattern_matches(fmt::format("*{}", searching), lower(name))) use_provider_tool("web_search", rules);
  }
}

void Inference::check_tool(const Json& tool, const ModelRules& rules) {
  if (!tool.is_object()) return;
  for (const auto& [key, value] : tool.items()) refuse_ambiguous_key(key);
  const Json& given = member(tool, "type");
  std::string type(
      text_prefix(given.is_string() || given.is_null() ? text_member(tool, "type") : to_text(given), 128));
  // Anthropic's own tools need only a name. With neither, the member's name is the kind, as in
  // {"google_search": {}}.
  if (type.empty() && !tool.contains("name") && !tool.contains("function") && !tool.empty())
    type = text_prefix(tool.begin().key(), 128);
  const Json& environment = member(tool, "environment");
  const bool runs_here =
      (type == "shell" && (environment.is_null() || member(environment, "type") == "local")) ||
      (type == "video_read" && member(tool, "execution") == "client");
  if (!runs_here && !any_pattern_matches(kClientTools, type)) use_provider_tool(type, rules);
  if (type.starts_with("advisor")) check_model(text_member(tool, "model"), rules);
  for (const Json& inner : member(tool, "tools")) check_tool(inner, rules);
}

void Inference::check_plugins(const Json& plugins, const ModelRules& rules) {
  for (const Json& plugin : plugins) {
    const std::string id(text_prefix(text_member(plugin, "id"), 128));
    // A parser that ignores case could take another member for these two.
    const bool is_plain = plugin.is_object() && std::ranges::none_of(plugin.items(), [](const auto& each) {
                            return lower(each.key()) != each.key() &&
                                   (lower(each.key()) == "id" || lower(each.key()) == "enabled");
                          });
    if (is_plain && (member(plugin, "enabled") == false || std::ranges::count(kLocalPlugins, id) != 0))
      continue;
    // A grant of web_search covers every plugin.
    const bool by_id =
        is_plain && !id.empty() && id != "web" && !any_pattern_matches(rules.provider_tools, "web_search");
    use_provider_tool(by_id ? id : "web_search", rules);
  }
}

void Inference::check_text(const Json& parent, const std::string& parent_key, const std::string& key,
                           const ModelRules& rules) {
  const std::string& text = parent[key].get_ref<const std::string&>();
  const bool may_be_file =
      key == "file_data" || key == "file_id" || (key == "data" && member(parent, "type") != "text");
  const bool is_link = key.ends_with("_url") ||
                       (key == "url" && (member(parent, "type") == "url" || parent_key.ends_with("_url") ||
                                         parent_key == "source" || parent_key.starts_with("input_")));
  const bool is_inline = lower(text.substr(0, 5)) == "data:";
  if ((is_link && !is_inline && !text.empty()) || (may_be_file && contains(text.substr(0, 32), "://"))) {
    if (!rules.url_inputs)
      throw Refusal("UrlInputNotAllowed",
                    fmt::format("the provider would fetch the URL in {}. Send the content itself, or have "
                                "the spec set url_inputs under [model]",
                                to_text(text_prefix(key, 80))));
    open_ended_ = true;
  } else if (key == "file_id") {
    open_ended_ = true;
  } else if (is_link || may_be_file) {
    media_bytes_ += text.size();
    ++media_count_;
  }
}

// Tools and URLs can stand almost anywhere in a conversation, so all of it is looked at.
void Inference::walk(const Json& value, const std::string& key, const ModelRules& rules) {
  if (value.is_array())
    std::ranges::for_each(value.get_ref<const Json::array_t&>(),
                          [&](const Json& each) { walk(each, key, rules); });
  if (!value.is_object()) return;
  const std::string type = text_member(value, "type");
  if (key == "definition" || (key == "tools" && !is_change_of_tools(value))) return check_tool(value, rules);
  if ((key == "fallbacks" || key == "params") && value.contains("model"))
    check_model(text_member(value, "model"), rules);
  for (const auto& [name, each] : value.items()) {
    refuse_ambiguous_key(name);
    const bool is_request = key.empty() || key == "params" || key == "fallbacks";
    if (const auto tool = kSwitches.find(name); tool != kSwitches.end() && is_set(each) && is_request) {
      use_provider_tool(tool->second, rules);
      continue;
    }
    if (name == "plugins" && is_request) {
      check_plugins(each, rules);
      continue;
    }
    const bool recalled = type == "web_search_call" && (name == "action" || name == "results");
    if (kInert.contains(name) || recalled ||
        (key == "content" && name == "input" && type.ends_with("tool_use")))
      continue;
    if (each.is_string())
      check_text(value, key, name, rules);
    else
      walk(each, key == "tools" ? key : name, rules);
  }
}

void Inference::check(const ModelRules& rules, Model model_is) {
  if (!is_json())
    throw Refusal("Uncheckable", fmt::format("the request is not a JSON object in UTF-8, nested at most {} "
                                             "deep, that takes at most {} once parsed",
                                             kMaxJsonDepth, format_size(kMaxParsed)));
  if (repeats_a_member(text_, body_))
    throw Refusal("Uncheckable", "an object in the request has two members of one name");
  if (model_is == Model::kRequired || body_.contains("model")) check_model(model(), rules);
  for (const char* others : {"models", "fallbacks"}) {
    for (const Json& other : member(body_, others)) {
      if (other.is_string()) check_model(other, rules);
    }
  }
  // A prompt that is stored at the provider can bring its own tools.
  if (member(body_, "prompt").is_object()) use_provider_tool("stored_prompt", rules);
  for (const char* state : {"previous_response_id", "conversation", "thread"})
    open_ended_ = open_ended_ || is_set(member(body_, state));
  walk(body_, "", rules);
}

std::uint64_t Inference::input_guess() const {
  constexpr size_t kTokensForMedia = 2048;
  return ((text_.size() - media_bytes_) / kBytesPerToken) + (media_count_ * kTokensForMedia) + 1;
}

std::optional<std::uint64_t> Inference::max_output() const {
  const auto number = [&](const char* key) -> std::uint64_t {
    const Json& value = member(body_, key);
    return value.is_number_unsigned() ? std::min(value.get<std::uint64_t>(), std::uint64_t{1} << 24U) : 0;
  };
  const std::uint64_t most =
      std::max(number("max_tokens"), std::max(number("max_output_tokens"), number("max_completion_tokens")));
  return most == 0 ? std::nullopt : std::optional(most * std::clamp<std::uint64_t>(number("n"), 1, 1024));
}

std::uint64_t Inference::worst_case() const {
  // What a provider adds to any request, such as its instructions for tools; the largest output; and the
  // largest context.
  constexpr std::uint64_t kOverhead = 8192;
  constexpr std::uint64_t kLargestOutput = 128'000;
  constexpr std::uint64_t kLargestContext = 1'000'000;
  return (kBytesPerToken * input_guess()) + kOverhead + max_output().value_or(kLargestOutput) +
         (open_ended_ ? kLargestContext : 0);
}

// The order of a schema's members steers the model, and parsing loses it. So the original text is spliced,
// not serialized again.
std::optional<std::string> Inference::asking_for_usage() const {
  Json options = member(body_, "stream_options").is_object() ? body_["stream_options"] : Json::object();
  if (std::exchange(options["include_usage"], true) == true) return std::nullopt;
  std::string result = fmt::format(R"({{"stream_options":{})", to_text(options));
  size_t start = 0;
  bool kept = false;
  scan_structure(text_, [&](size_t at, int depth) {
    if (depth != 1) return;
    if (text_[at] == ':') kept = parse_json(text_.substr(start, at - start)) != "stream_options";
    if ((text_[at] == ',' || text_[at] == '}') && kept)
      result.append(",").append(text_.substr(start, at - start));
    if (text_[at] == '{' || text_[at] == ',') start = at + 1;
  });
  return result + "}";
}

}  // namespace mcpsidecar::sidecar
