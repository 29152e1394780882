#include "mcpsidecar/record/egress_log.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include <nlohmann/json.hpp>

#include "mcpsidecar/base/text.hpp"

namespace mcpsidecar::record {
namespace {

std::string percent_decoded(std::string_view text) {
  std::string decoded;
  for (size_t i = 0; i < text.size(); ++i) {
    const auto byte =
        text[i] == '%' && i + 2 < text.size() ? parse_unsigned(text.substr(i + 1, 2), 16) : std::nullopt;
    decoded += byte ? static_cast<char>(*byte) : text[i];
    if (byte) i += 2;
  }
  return decoded;
}

void tally(std::map<std::string, size_t>& counts, const std::string& key) {
  constexpr size_t kMaxDistinct = 8;
  if (counts.size() < kMaxDistinct || counts.contains(key)) ++counts[key];
}

}  // namespace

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
  file_.append(record);

  const bool allowed = member(event, "allowed") == true;
  ++(allowed ? totals_.allowed : totals_.refused);
  std::string why = text_member(event, allowed ? "error" : "reason");
  if (why.empty()) return;
  std::ranges::replace(why, '_', ' ');
  const std::string host = text_member(event, "host");
  const std::string target =
      host.empty() ? "a request"
                   : fmt::format("{}:{}", printable(text_prefix(host, 100)), to_text(member(event, "port")));
  tally(allowed ? totals_.failures : totals_.refusals, fmt::format("{} ({})", target, why));
}

}  // namespace mcpsidecar::record
