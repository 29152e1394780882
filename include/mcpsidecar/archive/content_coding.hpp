#pragma once

#include <functional>
#include <string>
#include <string_view>

#include "mcpsidecar/base/units.hpp"

namespace mcpsidecar {

// Decodes an HTTP body whose Content-Encoding is gzip, deflate or zstd. Throws a RequestError for another
// coding, for damaged bytes, and for a result of more than `limit` bytes. `next_piece` is empty at the end.
void decode_content(std::string_view coding, const std::function<std::string_view()>& next_piece, Bytes limit,
                    const std::function<void(std::string_view)>& sink);
std::string decode_content(std::string_view coding, std::string_view bytes, Bytes limit);

}  // namespace mcpsidecar
