#include "mcpsidecar/record/outcome.hpp"

#include <array>

namespace mcpsidecar::record {

std::string_view name_of(Outcome outcome) {
  constexpr std::array<std::string_view, 9> kNames{"exited",        "signaled",       "timeout",
                                                   "out_of_memory", "limit_exceeded", "interrupted",
                                                   "sandbox_lost",  "setup_failed",   "replay_differed"};
  return kNames.at(static_cast<size_t>(outcome));
}

}  // namespace mcpsidecar::record
