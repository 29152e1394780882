#pragma once

#include "mcpsidecar/http/message.hpp"

namespace mcpsidecar::http {

// Reads a multipart/form-data body as it arrives, in constant memory. Throws a RequestError if it is
// malformed or cut short.
class MultipartReader {
 public:
  // `next_piece` is empty at the end of the body.
  MultipartReader(std::string_view content_type, std::function<std::string_view()> next_piece);

  // Goes to the next part and returns its file name, which is empty for a plain field. nullopt after the
  // last.
  std::optional<std::string> next_part();
  // Gives the sink the rest of the current part.
  void read(const Request::Sink& sink);

 private:
  void receive_more();

  const std::function<std::string_view()> next_piece_;
  const std::string delimiter_;
  // The first delimiter has no line end before it.
  std::string buffer_ = "\r\n";
  bool in_part_ = true;
};

}  // namespace mcpsidecar::http
