#pragma once

#include "mcpsidecar/workspace/changes.hpp"

namespace mcpsidecar::workspace {

enum class Style : std::uint8_t {
  // As git writes it, for `git apply`.
  kExact,
  // With control characters spelled out, for a terminal.
  kSafe,
  kColoured,
};

Style style_for(int fd);
std::string styled(std::string patch, Style style);

// The hunks of a unified diff, without the lines that name the files.
std::string hunks(std::string_view before, std::string_view after);

void write_diff(const Changes& changes, const std::vector<const Change*>& chosen, Style style,
                const TarWriter::Sink& sink);

// In quotes, with escapes, if it has to be. As git does it, but for valid UTF-8.
std::string shown_path(std::string_view path);
// One line for a list: its status, its path, and any flag.
std::string headline(const Change& change, const Changes& changes);
// "3 changes (1 flagged), 2 commits"
std::string tally(const Changes& changes);

}  // namespace mcpsidecar::workspace
