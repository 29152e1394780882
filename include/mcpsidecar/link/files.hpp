#pragma once

#include <map>

#include "mcpsidecar/base/text.hpp"

// `internal-files` runs in a sandbox as an ordinary command, so it can reach what any command can. It moves
// files in and out over its stdin and stdout. On failure, it prints JSON to stderr: `status`, `code`,
// `message`.
namespace mcpsidecar::link::files {

inline constexpr std::string_view kCommand = "internal-files";

// Does nothing. Running it triggers the containment check that precedes every command.
inline constexpr std::string_view kNothing = "nothing";
// An upload takes effect only if kCommit arrives on the control channel after the end of stdin, so an
// interrupted upload replaces nothing. Until then the data is in a draft, beside its destination. If the
// command is killed, the host sends the same request with `discards` set.
inline constexpr std::string_view kPut = "put";         // `number` is the mode of a new file
inline constexpr std::string_view kPutTar = "put-tar";  // `number` is the most that it may unpack to
inline constexpr std::string_view kCommit = "!";
inline constexpr std::string_view kDraftPrefix = ".upload-";
inline constexpr std::string_view kGet = "get";
inline constexpr std::string_view kGetTar = "get-tar";
// Prints a folder's listing as JSON. `number` is the maximum depth.
inline constexpr std::string_view kList = "list";
// Each of these three prints the resulting entry, in the form of a detailed listing's.
inline constexpr std::string_view kStat = "stat";
inline constexpr std::string_view kMakeFolder = "make-folder";
inline constexpr std::string_view kMove = "move";
inline constexpr std::string_view kRemove = "remove";
// Prints a line of JSON for each change in a folder, or below it if `number` is 1, until stdin ends. Its
// `event` is "synced" at the start, and after the changes that came before each byte of stdin.
inline constexpr std::string_view kWatch = "watch";
// These keep modes, times and every link. kRestore empties the folder first.
inline constexpr std::string_view kSave = "save";
inline constexpr std::string_view kRestore = "restore";
inline constexpr std::string_view kCopy = "copy";

struct Request {
  std::string_view operation;
  std::string path;
  std::uint64_t number = 0;
  // Without this, a path that crosses a symbolic link is refused.
  bool follows_links = false;
  // For kPut: whether a file that it replaces gets the mode in `number` too.
  bool sets_mode = false;
  // For kList, and for kWatch, whose changes then have an `entry`.
  bool detailed = false;
  // For kMove and kCopy.
  std::string destination;
  // For kPut: extended attributes, by their names under "user.".
  std::map<std::string, std::string> attributes;
  // The name of an upload's draft.
  std::string draft;
  bool discards = false;

  // The words that follow kCommand. Paths must be absolute by now.
  [[nodiscard]] Strings arguments() const;
  // The result points into `arguments`.
  static Request parse(const Strings& arguments);
};

}  // namespace mcpsidecar::link::files
