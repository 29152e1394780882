#pragma once

#include <map>

#include "mcpsidecar/base/text.hpp"

namespace mcpsidecar::record {

// How often each thing happened, for the first few things.
class Tally {
 public:
  void add(const std::string& what);
  [[nodiscard]] size_t total() const { return total_; }
  // "what x3", and a last line that says in which `file` the rest are.
  [[nodiscard]] Strings lines(std::string_view file) const;

 private:
  std::map<std::string, size_t> counts_;
  size_t total_ = 0;
};

}  // namespace mcpsidecar::record
