#include "mcpsidecar/record/egress_log.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include <nlohmann/json.hpp>

#include "mcpsidecar/base/text.hpp"
#include "mcpsidecar/base/url.hpp"

namespace mcpsidecar::record {

std::optional<Json> parse_squid_line(std::string_view line,
                                     const std::map<std::string, std::string>& clients) {
  enum Field : std::uint8_t {
    kTime,
    kDuration,
    kClient,
    kMethod,
    kHost,
    kPort,
    kStatus,
    kSent,
    kReceived,
    kReason,
    kError,
    kCount
  };
  const auto fields = split(line, ' ');
  if (fields.size() != kCount) return std::nullopt;
  const auto number = [&](Field field) { return parse_unsigned(fields[field]).value_or(0); };
  const auto [seconds_text, fraction] = split_once(fields[kTime], '.');
  const auto seconds = parse_unsigned(seconds_text);
  if (!seconds || *seconds > UINT32_MAX) return std::nullopt;
  // Squid logs when a request ends. The record has its start.
  const Milliseconds start((*seconds * 1000) + (parse_unsigned(fraction).value_or(0) % 1000) -
                           (number(kDuration) % UINT32_MAX));

  // With no reason, Squid refused the request before any rule saw it.
  std::string reason(fields[kReason] == "-" ? "bad_request" : fields[kReason]);
  std::string error(fields[kError] == "-" || fields[kError] == "ERR_NONE" ? "" : fields[kError]);
  if (reason == "not_resolved") error = std::exchange(reason, "allowed_domain");
  const bool allowed = reason.starts_with("allowed_");
  const auto client = clients.find(std::string(fields[kClient]));
  Json record{{"timestamp_utc", utc_timestamp(std::chrono::system_clock::time_point(start))},
              {"client", client != clients.end() ? client->second : std::string(fields[kClient])},
              {"method", percent_decoded(fields[kMethod])},
              {"host", fields[kHost] == "-" ? "" : percent_decoded(fields[kHost])},
              {"port", number(kPort)},
              {"allowed", allowed},
              {"reason", reason},
              {"status", number(kStatus)},
              {"bytes_sent", number(kSent)},
              {"bytes_received", number(kReceived)},
              {"duration_ms", number(kDuration)}};
  if (allowed && !error.empty()) record["error"] = lower(error.starts_with("ERR_") ? error.substr(4) : error);
  return std::make_optional(std::move(record));
}

void EgressLog::add(const Json& event) {
  if (text_member(event, "event") != kEgress) return;
  Json record = event;
  record.erase("event");
  sink_(record);

  const bool allowed = member(event, "allowed") == true;
  if (allowed) ++totals_.allowed;
  std::string why = text_member(event, allowed ? "error" : "reason");
  if (allowed && why.empty()) return;
  std::ranges::replace(why, '_', ' ');
  const std::string host = text_member(event, "host");
  const std::string target =
      host.empty() ? "a request"
                   : fmt::format("{}:{}", printable(text_prefix(host, 100)), to_text(member(event, "port")));
  const std::string client = text_member(event, "client");
  const std::string by = client.starts_with("server-") ? ", for " + printable(client) : "";
  if (member(event, "expected") == true) return totals_.expected.add(target);
  (allowed ? totals_.failed : totals_.refused).add(fmt::format("{} ({}){}", target, printable(why), by));
}

}  // namespace mcpsidecar::record
