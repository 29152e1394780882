#pragma once

#include <map>
#include <mutex>

#include "mcpsidecar/session/manager.hpp"

namespace mcpsidecar::serve {

// Counters and histograms derived from the audit events, in Prometheus's text format. Safe to share between
// threads.
class Metrics {
 public:
  // Updates the counters for one audit event.
  void see(std::string_view event, const Json& fields);
  // Counts an error response. `code` is its HTTP status.
  void refused(const std::string& code);
  [[nodiscard]] std::string text(const session::Manager& manager) const;

 private:
  void add(const std::string& name, const char* label, const std::string& value, double amount = 1);
  void observe(const std::string& name, const Json& fields);

  static constexpr std::array kBucketSeconds{0.005, 0.01, 0.025, 0.05, 0.1,  0.25, 0.5,
                                             1.0,   2.5,  5.0,   10.0, 30.0, 60.0, 300.0};
  struct Histogram {
    // Each counts all that took at most its time.
    std::array<std::uint64_t, kBucketSeconds.size()> buckets{};
    std::uint64_t count = 0;
    double sum = 0;
  };

  mutable std::mutex mutex_;
  // By name, and then by labels.
  std::map<std::string, std::map<std::string, double>> counters_;
  std::map<std::string, std::map<std::string, Histogram>> histograms_;
};

}  // namespace mcpsidecar::serve
