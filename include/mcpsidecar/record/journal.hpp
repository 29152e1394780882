#pragma once

#include <functional>
#include <mutex>
#include <string>

#include "mcpsidecar/base/files.hpp"
#include "mcpsidecar/base/json.hpp"
#include "mcpsidecar/base/units.hpp"

namespace mcpsidecar::record {

// A JSON Lines file that only grows, by whole lines. Several processes may share one.
class LineFile {
 public:
  explicit LineFile(fs::path path);
  // Throws, and leaves no part of the line, if it can't be written. Returns its size.
  size_t append(const Json& value);

 private:
  fs::path path_;
  Fd fd_;
};

// An event wraps values that were read within kMaxJsonDepth.
inline constexpr int kMaxEventDepth = kMaxJsonDepth + 8;

// Calls `visit` for each whole JSON object in the file.
void read_lines(const fs::path& path, const std::function<void(const Json&)>& visit);

// The one log of what happened. Every other log is a view, fed from here. Safe to share between threads.
class Journal {
 public:
  using View = std::function<void(const Json& event)>;

  // Continues the file if there is one, after showing each of its events to `replay`.
  Journal(const fs::path& path, View view, const View& replay);

  // Adds `event`, `seq` and, unless `fields` has one, `timestamp_utc`. Once it returns, the record is with
  // the kernel.
  void append(std::string_view event, Json fields);
  [[nodiscard]] Bytes size() const;

 private:
  mutable std::mutex mutex_;
  LineFile file_;
  View view_;
  std::uint64_t sequence_ = 0;
  Bytes size_ = 0;
};

}  // namespace mcpsidecar::record
