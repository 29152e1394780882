#pragma once

#include <optional>
#include <string>
#include <string_view>

#include <nlohmann/json_fwd.hpp>

#include "mcpsidecar/base/units.hpp"

namespace mcpsidecar {

using Json = nlohmann::json;

// Copying and printing a value recurse, so nesting is bounded where JSON comes in.
inline constexpr int kMaxJsonDepth = 128;

// The place of the quote that closes the string which opens at `start`, or npos.
size_t closing_quote(std::string_view text, size_t start);

// Calls `visit` with the place and the depth of each character of JSON text that is outside a string. A
// string's closing quote counts as outside.
template <typename Visit>
void scan_structure(std::string_view text, Visit visit) {
  int depth = 0;
  for (size_t i = 0; i < text.size(); ++i) {
    const char c = text[i];
    if (c == '"') i = closing_quote(text, i);
    if (i == std::string_view::npos) return;
    if (c == '[' || c == '{') ++depth;
    visit(i, depth);
    if (c == ']' || c == '}') --depth;
  }
}

// Estimates the memory that `text` takes once parsed. For many small objects, that is thirty times its
// length.
Bytes parsed_size(std::string_view text);

// nullopt for anything but one JSON value within the limits. Give `max_parsed_size` for what a peer sends.
std::optional<Json> parse_json(std::string_view text, int max_depth = kMaxJsonDepth,
                               Bytes max_parsed_size = UINT64_MAX);

// to_text() gives one line, and to_document() indents and ends with a newline. Invalid UTF-8 becomes U+FFFD.
std::string to_text(const Json& value);
std::string to_document(const Json& value);

// Lenient readers, for values from a peer: null, or empty, where the member is absent or of another type.
const Json& member(const Json& object, std::string_view key);
std::string text_member(const Json& object, std::string_view key);

}  // namespace mcpsidecar
