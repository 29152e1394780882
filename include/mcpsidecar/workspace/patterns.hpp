#pragma once

#include <map>

#include "mcpsidecar/base/text.hpp"

namespace mcpsidecar::workspace {

// Patterns in the syntax of .gitignore. They are matched here and not by git, since some come from the
// workload.
class Patterns {
 public:
  Patterns() = default;
  explicit Patterns(const Strings& lines);

  // Adds a file that is in `folder`, which is empty or ends in a slash. Deeper and later patterns win.
  void add(std::string_view text, const std::string& folder = "");

  [[nodiscard]] bool matches(std::string_view path, bool is_folder) const;
  // Whether it matches, or a folder above it does. The first `known` bytes are not looked at.
  [[nodiscard]] bool covers(std::string_view path, bool is_folder, size_t known = 0) const;
  // Whether a pattern spells out a path into this folder.
  [[nodiscard]] bool leads_into(std::string_view folder) const;

 private:
  struct Rule {
    // One that isn't anchored has one step, for the name alone.
    Strings steps;
    bool anchored = false;
    bool negated = false;
    bool folders_only = false;
  };

  std::map<std::string, std::vector<Rule>, std::less<>> rules_;
};

}  // namespace mcpsidecar::workspace
