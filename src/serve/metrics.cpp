#include "mcpsidecar/serve/metrics.hpp"

#include <fmt/format.h>

namespace mcpsidecar::serve {

void Metrics::add(const std::string& name, const char* label, const std::string& value, double amount) {
  const std::scoped_lock lock(mutex_);
  counters_[name][fmt::format("{{{}={}}}", label, to_text(value))] += amount;
}

void Metrics::observe(const std::string& name, const Json& fields) {
  const double seconds = fields["duration_ms"].get<double>() / 1000;
  const std::scoped_lock lock(mutex_);
  Histogram& histogram =
      histograms_[name][fmt::format("token={},image={}", to_text(fields["owner"]), to_text(fields["image"]))];
  for (size_t i = 0; i < kBucketSeconds.size(); ++i)
    histogram.buckets.at(i) += seconds <= kBucketSeconds.at(i) ? 1U : 0U;
  ++histogram.count;
  histogram.sum += seconds;
}

void Metrics::see(std::string_view event, const Json& fields) {
  if (event == "session_start") observe("session_start_duration_seconds", fields);
  if (event == "command_end") observe("command_duration_seconds", fields);
  if (event == "code_end") observe("code_duration_seconds", fields);
  if (event == "transfer_end") observe("transfer_duration_seconds", fields);
  if (event == "session_start") add("sessions_started_total", "pooled", to_text(fields["pooled"]));
  if (event == "session_end") add("sessions_ended_total", "reason", fields["reason"]);
  if (event == "transfer_end") add("transfer_bytes_total", "operation", fields["operation"], fields["bytes"]);
  if (event == "egress") add("egress_requests_total", "allowed", to_text(fields["allowed"]));
  if (event != "command_end") return;
  add("commands_total", "outcome", fields["outcome"]);
  add("command_seconds_total", "outcome", fields["outcome"], fields["duration_ms"].get<double>() / 1000);
}

void Metrics::refused(const std::string& code) { add("requests_refused_total", "status", code); }

std::string Metrics::text(const session::Manager& manager) const {
  std::string text;
  for (const auto& [name, value] : {std::pair("sessions", manager.count()),
                                    {"sessions_max", manager.max_sessions()},
                                    {"pool_ready", manager.pool().ready()},
                                    {"operations_running", manager.busy()}}) {
    text += fmt::format("# TYPE mcpsidecar_{0} gauge\nmcpsidecar_{0} {1}\n", name, value);
  }
  const std::scoped_lock lock(mutex_);
  for (const auto& [name, series] : counters_) {
    text += fmt::format("# TYPE mcpsidecar_{} counter\n", name);
    for (const auto& [labels, value] : series)
      text += fmt::format("mcpsidecar_{}{} {}\n", name, labels, value);
  }
  for (const auto& [name, series] : histograms_) {
    text += fmt::format("# TYPE mcpsidecar_{} histogram\n", name);
    for (const auto& [labels, histogram] : series) {
      for (size_t i = 0; i < kBucketSeconds.size(); ++i)
        text += fmt::format("mcpsidecar_{}_bucket{{{},le=\"{}\"}} {}\n", name, labels, kBucketSeconds.at(i),
                            histogram.buckets.at(i));
      text += fmt::format(
          "mcpsidecar_{0}_bucket{{{1},le=\"+Inf\"}} {2}\nmcpsidecar_{0}_sum{{{1}}} "
          "{3}\nmcpsidecar_{0}_count{{{1}}} {2}\n",
          name, labels, histogram.count, histogram.sum);
    }
  }
  return text;
}

}  // namespace mcpsidecar::serve
