#include "mcpsidecar/base/json.hpp"

#include <nlohmann/json.hpp>

namespace mcpsidecar {
namespace {

struct Shape {
  int depth = 0;
  Bytes parsed_size = 0;
};

// Estimates depth and memory by scanning the text. The library's own way to measure them, a parser callback,
// takes quadratic time on arrays of objects.
Shape shape_of(std::string_view text) {
  // What the library and malloc take for a container, for one more element or member, and for a string.
  constexpr Bytes kContainer = 64;
  constexpr Bytes kElement = 32;
  constexpr Bytes kMember = 64;
  constexpr Bytes kString = 48;
  Shape shape{.parsed_size = text.size()};
  scan_structure(text, [&](size_t at, int depth) {
    const char c = text[at];
    shape.depth = std::max(shape.depth, depth);
    if (c == '[' || c == '{') shape.parsed_size += kContainer;
    if (c == ',') shape.parsed_size += kElement;
    if (c == ':') shape.parsed_size += kMember;
    if (c == '"') shape.parsed_size += kString;
  });
  return shape;
}

}  // namespace

size_t closing_quote(std::string_view text, size_t start) {
  size_t at = start;
  while ((at = text.find('"', at + 1)) != std::string_view::npos) {
    const size_t backslashes = at - 1 - text.find_last_not_of('\\', at - 1);
    if (backslashes % 2 == 0) break;
  }
  return at;
}

Bytes parsed_size(std::string_view text) { return shape_of(text).parsed_size; }

std::optional<Json> parse_json(std::string_view text, int max_depth, Bytes max_parsed_size) {
  if (const Shape shape = shape_of(text); shape.depth > max_depth || shape.parsed_size > max_parsed_size)
    return std::nullopt;
  Json value = Json::parse(text, nullptr, false);
  if (value.is_discarded()) return std::nullopt;
  return std::make_optional(std::move(value));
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
