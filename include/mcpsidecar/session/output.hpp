#pragma once

#include <condition_variable>
#include <mutex>

#include <nlohmann/json.hpp>

#include "mcpsidecar/base/json.hpp"
#include "mcpsidecar/base/timeout.hpp"
#include "mcpsidecar/link/frame.hpp"

namespace mcpsidecar::session {

// A command's output, for a client that takes JSON.

// Sets `object[name]` to the bytes as text. That is lossy if they aren't UTF-8, so NAME_base64 is then set
// too.
void set_bytes(Json& object, const std::string& name, std::string_view bytes);

// Keeps up to `limit` bytes of stdout, and of stderr. Of a longer stream, it keeps the start and the end,
// with a line between them that says how much is left out.
class Capture {
 public:
  explicit Capture(Bytes limit) : limit_(limit) {}

  void add(link::Channel channel, std::string_view bytes);
  // Adds stdout, stderr and truncated to `result`.
  void describe(Json& result) const;

 private:
  struct Kept {
    std::string start;
    // The latest bytes after `start`.
    std::string rest;
    Bytes size = 0;
  };

  [[nodiscard]] std::string text_of(const Kept& kept) const;

  Bytes limit_;
  Kept stdout_;
  Kept stderr_;
};

// Takes an unfinished UTF-8 character off the end of `bytes`, and returns it.
std::string take_unfinished(std::string& bytes);

// The most recent commands and output of a session. Safe to share between threads.
class Transcript {
 public:
  void add(std::string_view bytes);
  void close();
  [[nodiscard]] std::string text() const;
  // Waits for text after the offset `position`, returns it, and advances `position`. Returns nullopt if there
  // is none when the transcript is closed or the timeout passes.
  std::optional<std::string> next(Bytes& position, const Timeout& timeout);

 private:
  mutable std::mutex mutex_;
  std::condition_variable_any changed_;
  std::string text_;
  Bytes dropped_ = 0;
  bool closed_ = false;
};

}  // namespace mcpsidecar::session
