#pragma once

#include <optional>

#include <nlohmann/json.hpp>

#include "mcpsidecar/base/json.hpp"
#include "mcpsidecar/base/text.hpp"

namespace mcpsidecar::sidecar {

// Reads the token usage from a model's reply while the broker forwards it.
class Meter {
 public:
  struct Usage {
    std::uint64_t input = 0;
    std::uint64_t output = 0;
    std::uint64_t total = 0;
    // The parts of `input` that were read from the provider's cache, and written to it.
    std::uint64_t cache_read = 0;
    std::uint64_t cache_write = 0;
  };

  // Set `hide_usage` if the broker, not the client, asked for usage. The usage-only chunk is then removed
  // from the stream, because clients expect `choices` in every chunk.
  explicit Meter(bool hide_usage) : hide_usage_(hide_usage) {}
  Meter(const Meter&) = delete;
  Meter& operator=(const Meter&) = delete;

  // If set, gets the whole reply, or each event of a stream before that event is forwarded.
  std::function<void(const Json&)> on_message;

  void read_whole(std::string_view body);
  // Reads the next bytes of an event stream, and returns the bytes to forward to the client.
  std::string read_events(std::string_view bytes);
  std::string finish_events();

  // Whether the stream's last event has come.
  [[nodiscard]] bool ended() const { return ended_; }
  // Whether the usage read so far, if any, covers the whole stream. Not every server sends an end marker, so
  // `prompt_tokens` counts as one.
  [[nodiscard]] bool is_final() const {
    return error_.empty() && (ended_ || figures_.contains("prompt_tokens"));
  }
  // The start of the stream's error event. Empty if there was none.
  [[nodiscard]] const std::string& error() const { return error_; }
  // nullopt if the reply reported no valid, non-zero token count.
  [[nodiscard]] std::optional<Usage> usage() const;
  [[nodiscard]] const std::string& model() const { return model_; }

 private:
  void read_line(std::string_view line, bool whole);
  void read_message(const Json& message);

  bool hide_usage_;
  LineSplitter lines_{size_t{32} << 20U,
                      [this](std::string_view line, bool whole) { read_line(line, whole); }};
  std::string passed_;
  // By the names that the providers use. `iterations_` has the sums over Anthropic's `usage.iterations`.
  using Figures = std::map<std::string, std::uint64_t>;
  Figures figures_;
  Figures iterations_;
  std::string model_;
  std::string error_;
  bool ended_ = false;
};

}  // namespace mcpsidecar::sidecar
