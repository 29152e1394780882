#include "mcpsidecar/record/tally.hpp"

#include <fmt/format.h>

namespace mcpsidecar::record {

void Tally::add(const std::string& what) {
  constexpr size_t kMaxDistinct = 8;
  ++total_;
  if (counts_.size() < kMaxDistinct || counts_.contains(what)) ++counts_[what];
}

Strings Tally::lines(std::string_view file) const {
  Strings lines;
  size_t rest = total_;
  for (const auto& [what, count] : counts_) {
    lines.push_back(count == 1 ? what : fmt::format("{} x{}", what, count));
    rest -= count;
  }
  if (rest > 0) lines.push_back(fmt::format("and {} more, in {}", rest, file));
  return lines;
}

}  // namespace mcpsidecar::record
