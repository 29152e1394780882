#include "mcpsidecar/http/multipart.hpp"

#include "mcpsidecar/base/request_error.hpp"
#include "mcpsidecar/base/text.hpp"

namespace mcpsidecar::http {
namespace {

RequestError bad_multipart() { return {400, "bad_body", "the multipart body is malformed or cut short"}; }

// A parameter of a header such as `form-data; name="file"; filename="a.txt"`. Empty if there is none.
std::string header_parameter(std::string_view header, std::string_view wanted) {
  for (std::string_view rest = split_once(header, ';').second; !rest.empty();
       rest = split_once(rest, ';').second) {
    const auto [name, after] = split_once(rest, '=');
    rest = trim(after);
    std::string value(trim(split_once(rest, ';').first));
    if (rest.starts_with('"')) {
      value.clear();
      for (rest.remove_prefix(1); !rest.empty() && rest.front() != '"'; rest.remove_prefix(1)) {
        if (rest.starts_with("\\\\") || rest.starts_with("\\\"")) rest.remove_prefix(1);
        value += rest.front();
      }
    }
    if (lower(trim(name)) == wanted) return value;
  }
  return "";
}

}  // namespace

MultipartReader::MultipartReader(std::string_view content_type, std::function<std::string_view()> next_piece)
    : next_piece_(std::move(next_piece)), delimiter_("\r\n--" + header_parameter(content_type, "boundary")) {
  if (delimiter_ == "\r\n--") throw bad_multipart();
}

void MultipartReader::receive_more() {
  const std::string_view bytes = next_piece_();
  if (bytes.empty()) throw bad_multipart();
  buffer_ += bytes;
}

void MultipartReader::read(const Request::Sink& sink) {
  while (in_part_) {
    const size_t end = buffer_.find(delimiter_);
    in_part_ = end == std::string::npos;
    // The buffer may end with the start of a delimiter.
    const size_t size = in_part_ ? buffer_.size() - std::min(buffer_.size(), delimiter_.size()) : end;
    if (size > 0) sink(std::string_view(buffer_).substr(0, size));
    buffer_.erase(0, size + (in_part_ ? 0 : delimiter_.size()));
    if (in_part_) receive_more();
  }
}

std::optional<std::string> MultipartReader::next_part() {
  constexpr size_t kMaxPartHead = 16 * kKiB;
  read([](std::string_view /*skipped*/) {});
  size_t end = 0;
  while (!buffer_.starts_with("--") && (end = buffer_.find("\r\n\r\n")) == std::string::npos) {
    if (buffer_.size() > kMaxPartHead) throw bad_multipart();
    receive_more();
  }
  if (buffer_.starts_with("--")) return std::nullopt;
  std::string file_name;
  for (const std::string_view line : split(std::string_view(buffer_).substr(0, end), '\n')) {
    const auto [name, value] = split_once(line, ':');
    if (lower(name) == "content-disposition") file_name = header_parameter(trim(value), "filename");
  }
  buffer_.erase(0, end + 4);
  in_part_ = true;
  return file_name;
}

}  // namespace mcpsidecar::http
