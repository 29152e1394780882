#include "mcpsidecar/mcp/protocol.hpp"

#include <algorithm>
#include <set>

#include "mcpsidecar/base/self.hpp"
#include "mcpsidecar/base/text.hpp"
#include "mcpsidecar/crypto/hash.hpp"
#include "mcpsidecar/http/message.hpp"

namespace mcpsidecar::mcp {
namespace {

constexpr std::string_view kWrapperStart = "=?base64?";
constexpr std::string_view kWrapperEnd = "?=";

constexpr std::string_view kHeaderNameCharacters = "!#$%&'*+-.^_`|~";

// `is_property` says that only `properties` lead from the root to `schema`.
bool check_header_marks(const Json& schema, bool is_root, bool is_property, std::set<std::string>& names) {
  if (schema.contains("x-mcp-header")) {
    const std::string name = text_member(schema, "x-mcp-header");
    const std::string type = text_member(schema, "type");
    if (!is_property || !is_word(name, kHeaderNameCharacters) || !names.insert(lower(name)).second ||
        (type != "string" && type != "integer" && type != "boolean"))
      return false;
  }
  if (!schema.is_structured()) return true;
  for (const auto& [key, value] : schema.items()) {
    if (key == "default" || key == "examples" || key == "const" || key == "enum") continue;
    const bool names_properties = key == "properties" && value.is_object();
    const auto is_valid = [&](const Json& each) {
      return check_header_marks(each, false, names_properties && (is_root || is_property), names);
    };
    if (names_properties ? !std::all_of(value.begin(), value.end(), is_valid) : !is_valid(value))
      return false;
  }
  return true;
}

bool is_wrapped(std::string_view value) {
  return value.size() >= kWrapperStart.size() + kWrapperEnd.size() && value.starts_with(kWrapperStart) &&
         value.ends_with(kWrapperEnd);
}

}  // namespace

bool is_handshake_revision(std::string_view revision) {
  return std::ranges::count(kHandshakeRevisions, revision) != 0;
}

const List* list_of(std::string_view method) {
  const auto* found = std::ranges::find(kLists, method, [](const List* list) { return list->method; });
  return found == kLists.end() ? nullptr : *found;
}

const char* subject_key(std::string_view method) {
  if (method == "tools/call" || method == "prompts/get") return "name";
  return method == "resources/read" ? "uri" : nullptr;
}

std::string capability_for(std::string_view method) {
  const bool known =
      method == "sampling/createMessage" || method == "elicitation/create" || method == "roots/list";
  return known ? std::string(split_once(method, '/').first) : "";
}

bool opens_urls(std::string_view revision, const Json& capabilities) {
  return revision == kHandshakeRevisions[0] && member(capabilities, "elicitation").contains("url");
}

std::optional<size_t> severity_of(const Json& level) {
  const auto* found = std::ranges::find(kLogLevels, level.is_string() ? level.get<std::string>() : "");
  return found == kLogLevels.end() ? std::nullopt : std::optional<size_t>(found - kLogLevels.begin());
}

Json request_message(const Json& id, std::string_view method, Json params) {
  Json message = notification_message(method, std::move(params));
  message["id"] = id;
  return message;
}

Json notification_message(std::string_view method, Json params) {
  Json message{{"jsonrpc", "2.0"}, {"method", method}};
  if (!params.is_null()) message["params"] = std::move(params);
  return message;
}

Json result_message(const Json& id, Json result) {
  Json message;
  message["jsonrpc"] = "2.0";
  message["id"] = id;
  message["result"] = std::move(result);
  return message;
}

Json error_message(const Json& id, const RpcError& error) {
  Json message{{"jsonrpc", "2.0"}, {"error", {{"code", error.code}, {"message", error.what()}}}};
  if (!id.is_null()) message["id"] = id;
  if (!error.data.is_null()) message["error"]["data"] = error.data;
  return message;
}

Json implementation_info(std::string_view name) {
  return Json::object_t{{"name", name}, {"version", version()}};
}

Json text_result(std::string_view text, bool is_error) {
  Json result;
  result["content"].push_back(Json::object_t{{"type", "text"}, {"text", text}});
  result["isError"] = is_error;
  return result;
}

std::map<std::string, std::string> mirrored_arguments(const Json& schema, const Json& arguments) {
  std::map<std::string, std::string> found;
  if (const std::string name = text_member(schema, "x-mcp-header");
      is_word(name, kHeaderNameCharacters) && arguments.is_primitive() && !arguments.is_null())
    found["mcp-param-" + lower(name)] =
        arguments.is_string() ? arguments.get<std::string>() : to_text(arguments);
  for (const auto& [key, property] : member(schema, "properties").items())
    found.merge(mirrored_arguments(property, member(arguments, key)));
  return found;
}

bool has_valid_header_marks(const Json& schema) {
  std::set<std::string> names;
  return check_header_marks(schema, true, false, names);
}

std::string encode_header_value(const std::string& value) {
  const bool ascii = std::ranges::all_of(value, [](unsigned char c) { return c >= 0x20 && c < 0x7f; });
  if (ascii && trim(value) == value && !is_wrapped(value)) return value;
  return std::string(kWrapperStart) + base64_encode(value) + std::string(kWrapperEnd);
}

bool header_value_is(std::string_view received, const std::string& expected) {
  if (!is_wrapped(received)) return received == expected;
  received.remove_prefix(kWrapperStart.size());
  received.remove_suffix(kWrapperEnd.size());
  return base64_decode(received) == expected;
}

}  // namespace mcpsidecar::mcp
