#include "mcpsidecar/run/timings.hpp"

#include <fmt/format.h>

namespace mcpsidecar::run {

Strings Timings::lines() const {
  Strings lines;
  const auto add = [&](std::string_view phase, Clock::duration took) {
    lines.push_back(fmt::format("{:>7} ms  {}", std::chrono::round<Milliseconds>(took).count(), phase));
  };
  Deadline last = started_;
  for (const auto& [phase, end] : phases_) add(phase, end - std::exchange(last, end));
  add("in all", last - started_);
  return lines;
}

}  // namespace mcpsidecar::run
