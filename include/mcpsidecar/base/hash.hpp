#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace mcpsidecar {

std::string to_hex(std::string_view bytes);
std::string sha256_hex(std::string_view bytes);
std::string random_hex(size_t bytes);

// Takes the same time wherever the two differ.
bool secrets_equal(std::string_view a, std::string_view b);

std::string base64_encode(std::string_view bytes);
std::optional<std::string> base64_decode(std::string_view text);

}  // namespace mcpsidecar
