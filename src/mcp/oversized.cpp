#include "mcpsidecar/mcp/oversized.hpp"

#include "mcpsidecar/mcp/protocol.hpp"

namespace mcpsidecar::mcp {

void OversizedRequest::feed(std::string_view bytes) {
  constexpr size_t kLongestMember = 256;
  for (const char c : bytes) {
    if (!id_member_.empty()) return;
    if (in_string_) {
      in_string_ = is_escaped_ || c != '"';
      is_escaped_ = !is_escaped_ && c == '\\';
    } else if (c == '"') {
      in_string_ = true;
    } else if (depth_ == 1 && (c == ',' || c == '}')) {
      if (trim(member_).starts_with("\"id\"")) id_member_ = member_;
      member_.clear();
      continue;
    } else if ((c == '{' || c == '[') && ++depth_ == 1) {
      continue;
    } else if (c == '}' || c == ']') {
      --depth_;
    }
    if (member_.size() < kLongestMember) member_ += c;
  }
}

Json OversizedRequest::error() const {
  const Json id = member(parse_json("{" + id_member_ + "}").value_or(Json()), "id");
  return error_message(
      id.is_string() || id.is_number() ? id : Json(),
      RpcError(code::kInvalidRequest, "A message may be at most " + format_size(kMaxRequestSize)));
}

}  // namespace mcpsidecar::mcp
