#include "mcpsidecar/base/json.hpp"

#include <nlohmann/json.hpp>

namespace mcpsidecar {

size_t closing_quote(std::string_view text, size_t start) {
  size_t at = start;
  while ((at = text.find('"', at + 1)) != std::string_view::npos) {
    const size_t backslashes = at - 1 - text.find_last_not_of('\\', at - 1);
    if (backslashes % 2 == 0) break;
  }
  return at;
}

Bytes parsed_size(std::string_view text) {
  // What the library and malloc take for a container, for one more element or member, and for a string.
  constexpr Bytes kContainer = 64;
  constexpr Bytes kElement = 32;
  constexpr Bytes kMember = 64;
  constexpr Bytes kString = 48;
  Bytes size = text.size();
  scan_structure(text, [&](size_t at, int /*depth*/) {
    const char c = text[at];
    if (c == '[' || c == '{') size += kContainer;
    if (c == ',') size += kElement;
    if (c == ':') size += kMember;
    if (c == '"') size += kString;
  });
  return size;
}

std::string to_text(const Json& value) { return value.dump(-1, ' ', false, Json::error_handler_t::replace); }

std::string to_document(const Json& value) {
  return value.dump(2, ' ', false, Json::error_handler_t::replace) + "\n";
}

const Json& member(const Json& object, std::string_view key) {
  static const Json kNull;
  const auto found = object.find(key);
  return found == object.end() ? kNull : *found;
}

std::string text_member(const Json& object, std::string_view key) {
  const Json& value = member(object, key);
  return value.is_string() ? value.get<std::string>() : std::string();
}

}  // namespace mcpsidecar
