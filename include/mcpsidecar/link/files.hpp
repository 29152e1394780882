#pragma once

#include <string_view>

namespace mcpsidecar::link {

// `internal-files OPERATION PATH NUMBER [DRAFT]` moves files in and out of a sandbox, over its stdin and
// stdout, as a command like any other. PATH is clean, and relative to "/". If it fails, its stderr is JSON:
// `status`, `code`, `message`.
namespace files {

inline constexpr std::string_view kCommand = "internal-files";

// Does nothing, for the check that comes before any command.
inline constexpr std::string_view kNothing = "nothing";
// The uploads take effect only if kCommit arrives on the control channel after the end of stdin, so that one
// that breaks off replaces nothing. Until then they are at DRAFT, a path like PATH, which the host removes if
// the command is killed.
inline constexpr std::string_view kPut = "put";         // NUMBER is the mode
inline constexpr std::string_view kPutTar = "put-tar";  // NUMBER is the most that it may unpack to
inline constexpr std::string_view kCommit = "!";
inline constexpr std::string_view kGet = "get";
inline constexpr std::string_view kGetTar = "get-tar";
// Prints JSON. NUMBER is how deep it goes.
inline constexpr std::string_view kList = "list";
inline constexpr std::string_view kRemove = "remove";

}  // namespace files

}  // namespace mcpsidecar::link
