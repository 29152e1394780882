#pragma once

#include <map>
#include <optional>
#include <string>

#include "mcpsidecar/record/journal.hpp"
#include "mcpsidecar/record/tally.hpp"

namespace mcpsidecar::record {

inline constexpr std::string_view kEgress = "egress";

// The fields of an egress event, from a line in the `egress` format of squid.conf. `clients` gives the name
// for each address. nullopt for a line of any other shape.
std::optional<Json> parse_squid_line(std::string_view line,
                                     const std::map<std::string, std::string>& clients);

// egress.jsonl: a view of the journal with one record for each request that Squid saw.
class EgressLog {
 public:
  struct Totals {
    size_t allowed = 0;
    // Each as "host:port (reason)".
    Tally refused;
    Tally failed;
    // Requests that were blocked, and that an agent's preset expects. They aren't in `refused`.
    Tally expected;
  };

  explicit EgressLog(Journal::View sink) : sink_(std::move(sink)) {}
  void add(const Json& event);

  [[nodiscard]] const Totals& totals() const { return totals_; }

 private:
  Journal::View sink_;
  Totals totals_;
};

}  // namespace mcpsidecar::record
