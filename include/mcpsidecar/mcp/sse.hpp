#pragma once

#include <functional>
#include <string>
#include <string_view>

namespace mcpsidecar::mcp {

// Reads a text/event-stream, in pieces of any size. The caller bounds the total.
class SseParser {
 public:
  // Gets the data of each "message" event that has any.
  using Handler = std::function<void(std::string_view data)>;

  explicit SseParser(Handler handler) : handler_(std::move(handler)) {}
  void feed(std::string_view bytes);

 private:
  void end_line();

  Handler handler_;
  std::string line_;
  std::string data_;
  bool is_message_ = true;
  bool after_cr_ = false;
};

}  // namespace mcpsidecar::mcp
