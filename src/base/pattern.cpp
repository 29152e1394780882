#include "mcpsidecar/base/pattern.hpp"

#include <algorithm>

namespace mcpsidecar {

bool glob_matches(std::string_view glob, std::string_view text) {
  // reached[i]: the glob so far can match exactly the first i characters. No input makes this backtrack.
  std::vector<char> reached(text.size() + 1);
  reached[0] = 1;
  for (size_t at = 0; at < glob.size(); ++at) {
    if (glob[at] != '*') {
      for (size_t i = text.size(); i > 0; --i)
        reached[i] = static_cast<char>(reached[i - 1] != 0 && text[i - 1] == glob[at]);
      reached[0] = 0;
      continue;
    }
    const bool crosses = glob.substr(at).starts_with("**");
    for (size_t i = 1; i <= text.size(); ++i) {
      if (reached[i - 1] != 0 && (crosses || text[i - 1] != '/')) reached[i] = 1;
    }
  }
  return reached.back() != 0;
}

bool pattern_matches(std::string_view pattern, std::string_view text) {
  if (!contains(pattern, "*")) return pattern == text;
  return glob_matches(pattern.ends_with('*') ? std::string(pattern) + "*" : std::string(pattern), text);
}

bool any_pattern_matches(const Strings& patterns, std::string_view text) {
  return std::ranges::any_of(patterns,
                             [&](const std::string& pattern) { return pattern_matches(pattern, text); });
}

}  // namespace mcpsidecar
