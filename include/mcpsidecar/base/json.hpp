#pragma once

#include <optional>
#include <string>
#include <string_view>

#include <nlohmann/json_fwd.hpp>

namespace mcpsidecar {

using Json = nlohmann::json;

// Copying and printing a value recurse, so nesting is bounded where JSON comes in.
inline constexpr int kMaxJsonDepth = 128;

// nullopt for anything but one JSON value within the nesting limit.
std::optional<Json> parse_json(std::string_view text, int max_depth = kMaxJsonDepth);

// Invalid UTF-8 becomes U+FFFD.
std::string to_text(const Json& value);
std::string to_document(const Json& value);

// Lenient readers, for values from a peer: null, or empty, where the member is absent or of another type.
const Json& member(const Json& object, const std::string& key);
std::string text_member(const Json& object, const std::string& key);

}  // namespace mcpsidecar
