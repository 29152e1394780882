#include "mcpsidecar/mcp/protocol.hpp"

#include <algorithm>

#include "mcpsidecar/base/hash.hpp"
#include "mcpsidecar/base/http.hpp"
#include "mcpsidecar/base/self.hpp"
#include "mcpsidecar/base/text.hpp"

namespace mcpsidecar::mcp {
namespace {

constexpr std::string_view kWrapperStart = "=?base64?";
constexpr std::string_view kWrapperEnd = "?=";

bool is_wrapped(std::string_view value) {
  return value.size() >= kWrapperStart.size() + kWrapperEnd.size() && value.starts_with(kWrapperStart) &&
         value.ends_with(kWrapperEnd);
}

// Revisions are dates, so they compare as text.
bool is_valid_block(const Json& block, std::string_view revision) {
  const auto has_text = [](const Json& object, const char* key) { return member(object, key).is_string(); };
  const std::string type = text_member(block, "type");
  if (type == "text") return has_text(block, "text");
  if (type == "image" || (type == "audio" && revision >= "2025-03-26"))
    return has_text(block, "data") && has_text(block, "mimeType");
  if (type == "resource_link" && revision >= "2025-06-18")
    return has_text(block, "uri") && has_text(block, "name");
  const Json& resource = member(block, "resource");
  return type == "resource" && has_text(resource, "uri") &&
         (has_text(resource, "text") || has_text(resource, "blob"));
}

}  // namespace

bool is_handshake_revision(std::string_view revision) {
  return std::ranges::count(kHandshakeRevisions, revision) != 0;
}

Json result_message(const Json& id, Json result) {
  return {{"jsonrpc", "2.0"}, {"id", id}, {"result", std::move(result)}};
}

Json error_message(const Json& id, const RpcError& error) {
  Json message{{"jsonrpc", "2.0"}, {"error", {{"code", error.code}, {"message", error.what()}}}};
  if (!id.is_null()) message["id"] = id;
  if (!error.data.is_null()) message["error"]["data"] = error.data;
  return message;
}

Json implementation_info(std::string_view name) { return {{"name", name}, {"version", version()}}; }

Json text_result(std::string_view text, bool is_error) {
  return {{"content", Json::array({{{"type", "text"}, {"text", text}}})}, {"isError", is_error}};
}

Json conform_tool_result(const Json& result, std::string_view revision) {
  Json conformed{{"content", Json::array()}, {"isError", member(result, "isError") == true}};
  for (const Json& block : member(result, "content")) {
    conformed["content"].push_back(
        is_valid_block(block, revision) ? block : Json{{"type", "text"}, {"text", to_text(block)}});
  }
  if (const Json& structured = member(result, "structuredContent"); !structured.is_null()) {
    if (conformed["content"].empty()) conformed["content"] = text_result(to_text(structured))["content"];
    if (revision == kModern || (revision >= "2025-06-18" && structured.is_object()))
      conformed["structuredContent"] = structured;
  }
  return conformed;
}

std::string encode_header_value(const std::string& value) {
  const bool ascii = std::ranges::all_of(value, [](unsigned char c) { return c >= 0x20 && c < 0x7f; });
  if (ascii && trim(value) == value && !is_wrapped(value)) return value;
  return std::string(kWrapperStart) + base64_encode(value) + std::string(kWrapperEnd);
}

bool header_value_is(std::string_view received, const std::string& expected) {
  if (!is_wrapped(received)) return http::header_is(received, expected);
  received.remove_prefix(kWrapperStart.size());
  received.remove_suffix(kWrapperEnd.size());
  return base64_decode(received) == expected;
}

}  // namespace mcpsidecar::mcp
