#include "mcpsidecar/serve/metrics.hpp"

#include <fmt/format.h>

namespace mcpsidecar::serve {

void Metrics::add(const std::string& name, const char* label, const std::string& value, double amount) {
  const std::scoped_lock lock(mutex_);
  counters_[name][fmt::format("{{{}={}}}", label, to_text(value))] += amount;
}

void Metrics::see(std::string_view event, const Json& fields) {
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
                                    {"sessions_max", manager.rules.max_sessions},
                                    {"pool_ready", manager.pooled()},
                                    {"operations_running", manager.busy()}}) {
    text += fmt::format("# TYPE mcpsidecar_{0} gauge\nmcpsidecar_{0} {1}\n", name, value);
  }
  const std::scoped_lock lock(mutex_);
  for (const auto& [name, series] : counters_) {
    text += fmt::format("# TYPE mcpsidecar_{} counter\n", name);
    for (const auto& [labels, value] : series)
      text += fmt::format("mcpsidecar_{}{} {}\n", name, labels, value);
  }
  return text;
}

}  // namespace mcpsidecar::serve
