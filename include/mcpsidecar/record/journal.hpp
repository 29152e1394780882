#pragma once

#include <functional>
#include <mutex>
#include <optional>
#include <set>
#include <string>

#include "mcpsidecar/base/files.hpp"
#include "mcpsidecar/base/json.hpp"
#include "mcpsidecar/base/redactor.hpp"
#include "mcpsidecar/base/units.hpp"
#include "mcpsidecar/crypto/signature.hpp"

namespace mcpsidecar::record {

// An append-only JSON Lines file. Several processes may share one.
class LineFile {
 public:
  // kExclusive is for a file that has no other writer, and so needs no lock. kRotated is for one that another
  // writer may rotate. Noticing that takes a lookup of the path for each line.
  enum class Kind : std::uint8_t { kExclusive, kShared, kRotated };
  explicit LineFile(fs::path path, Kind kind = Kind::kShared);
  // Returns the line's size. If the write fails, throws and leaves no partial line.
  size_t append(const Json& value);
  // Like append(), for the text that `make` returns while the file is locked. `make` gets the file's size,
  // and whether the file was deleted or rotated since the last call.
  size_t append_made(const std::function<std::string(Bytes end, bool replaced)>& make);
  [[nodiscard]] const fs::path& path() const { return path_; }

 private:
  fs::path path_;
  Kind kind_;
  Fd fd_;
};

// Opens a LineFile, and returns a function that appends to it.
std::function<void(const Json&)> appender(const fs::path& path);

// An event wraps values that were read within kMaxJsonDepth.
inline constexpr int kMaxEventDepth = kMaxJsonDepth + 8;

// Calls `visit` for each whole JSON object in the file.
void read_lines(const fs::path& path, const std::function<void(const Json&)>& visit);

// Masks secrets in an event's values, except `timestamp_utc`, `call`, `client` and `type`, which identify it.
void mask_event(Json& fields, const Redactor& redactor);

// The files beside `journal` that Journal::rotate made from it, in the order of their numbers.
std::set<fs::path> rotated_files(const fs::path& journal);

// The primary event log. Every other log is derived from it, through a View that gets each new event. Safe to
// share between threads.
class Journal {
 public:
  using View = std::function<void(const Json& event)>;

  // If the file exists, passes each of its events to `replay`, and then appends to it. With a key, lines are
  // chained and signed, as in chain.hpp. Without one, the file must have no other writer.
  Journal(const fs::path& path, View view, const View& replay, std::optional<SigningKey> key = std::nullopt);

  // Adds the fields `event`, `seq` and, unless `fields` has one, `timestamp_utc`. On return the line has been
  // written to the kernel, but not synced to disk.
  void append(std::string_view event, Json fields);
  // For a signed journal. If the file has `limit` bytes or more, it becomes PATH.N, where N is the `seq` of
  // its last record. The chain goes on in a new file at PATH, whose first record names the old one. Returns
  // whether that happened.
  bool rotate(Bytes limit);
  // The bytes that this object has appended, which may be less than the file's size.
  [[nodiscard]] Bytes size() const;
  [[nodiscard]] std::uint64_t records() const;

 private:
  // Reads what other processes have appended since `end_`.
  void catch_up(const View& replay);
  // The same, for a caller that holds the file's lock.
  void follow_others(Bytes end, bool replaced);
  // Numbers, chains and signs `fields` as the next record.
  [[nodiscard]] std::string next_line(std::string_view event, Json& fields) const;

  mutable std::mutex mutex_;
  LineFile file_;
  View view_;
  std::uint64_t sequence_ = 0;
  Bytes size_ = 0;
  std::optional<SigningKey> key_;
  // The file's last line: where it ends, its hash, whether it is incomplete, and whether this object wrote
  // it.
  Bytes end_ = 0;
  std::string previous_;
  bool torn_ = false;
  bool follows_own_ = false;
};

}  // namespace mcpsidecar::record
