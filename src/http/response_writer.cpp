#include "response_writer.hpp"

#include <fmt/format.h>

#include <boost/beast/http/status.hpp>

#include "mcpsidecar/base/text.hpp"

namespace mcpsidecar::http {

std::string ResponseWriter::head_text(const Stream::Output& output) {
  const int status = output.head.value().status;
  Headers headers = output.head.value().headers;
  const bool may_have_body = status >= 200 && status != 204 && status != 304;
  has_body_ = may_have_body && !request_.is_head_request();
  const bool states_length =
      (output.streamed || request_.is_head_request()) && headers.contains("content-length");
  chunked_ = may_have_body && output.streamed && !states_length && !request_.is_http_1_0();
  keep_alive_ = keep_alive_ && request_.can_continue();

  for (const char* own : {"connection", "transfer-encoding"}) headers.erase(own);
  if (!states_length) headers.erase("content-length");
  if (!keep_alive_) headers["connection"] = "close";
  if (chunked_) headers["transfer-encoding"] = "chunked";
  if (may_have_body && !output.streamed)
    headers.emplace("content-length", std::to_string(output.bytes.size()));
  if (output.streamed || !output.bytes.empty())
    headers.emplace("content-type", output.streamed ? "application/octet-stream" : "text/plain");

  const auto reason =
      boost::beast::http::obsolete_reason(boost::beast::http::int_to_status(static_cast<unsigned>(status)));
  std::string text =
      fmt::format("HTTP/1.1 {} {}\r\n", status, std::string_view(reason.data(), reason.size()));
  for (const auto& [name, value] : headers) {
    if (!has_control_characters(name) && !has_control_characters(value))
      text.append(name).append(": ").append(value).append("\r\n");
  }
  return std::move(text) + "\r\n";
}

void ResponseWriter::add(const Stream::Output& output) {
  if (output.head) bytes_ = head_text(output);
  if (has_body_ && !output.bytes.empty()) {
    if (chunked_) bytes_ += fmt::format("{:x}\r\n", output.bytes.size());
    bytes_.reserve(bytes_.size() + output.bytes.size() + 8);
    bytes_.append(output.bytes).append(chunked_ ? "\r\n" : "");
  }
  if (output.last && !output.broken && has_body_ && chunked_) bytes_ += "0\r\n\r\n";
  if (output.broken) keep_alive_ = false;
  has_end_ = output.last;
}

void ResponseWriter::mark_sent(size_t size) {
  sent_ += size;
  if (sent_ < bytes_.size()) return;
  std::string().swap(bytes_);
  sent_ = 0;
}

void ResponseWriter::give_up() {
  mark_sent(unsent().size());
  keep_alive_ = false;
  has_end_ = true;
}

}  // namespace mcpsidecar::http
