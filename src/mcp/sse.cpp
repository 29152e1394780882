#include "mcpsidecar/mcp/sse.hpp"

#include <algorithm>
#include <utility>

#include "mcpsidecar/base/text.hpp"

namespace mcpsidecar::mcp {

void SseParser::feed(std::string_view bytes) {
  for (const char c : bytes) {
    // A line ends with CR, LF or both.
    if (std::exchange(after_cr_, c == '\r') && c == '\n') continue;
    if (c == '\r' || c == '\n') {
      end_line();
    } else {
      line_ += c;
    }
  }
}

void SseParser::end_line() {
  const std::string line = std::exchange(line_, {});
  auto [field, value] = split_once(line, ':');
  if (field.starts_with("\xef\xbb\xbf")) field.remove_prefix(3);
  if (value.starts_with(' ')) value.remove_prefix(1);
  if (field == "data") data_.append(value).push_back('\n');
  if (field == "id" && !has_control_characters(value)) last_id = value;
  if (const auto time = parse_unsigned(value); time && field == "retry")
    retry = Milliseconds(std::clamp<std::uint64_t>(*time, 50, 60'000));
  if (field == "event") is_message_ = value.empty() || value == "message";
  if (!line.empty()) return;
  const std::string data = std::exchange(data_, {});
  if (std::exchange(is_message_, true) && !trim(data).empty())
    handler_(std::string_view(data).substr(0, data.size() - 1));
}

}  // namespace mcpsidecar::mcp
