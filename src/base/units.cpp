#include "mcpsidecar/base/units.hpp"

#include <fmt/format.h>

#include <array>
#include <charconv>
#include <cmath>
#include <ctime>
#include <span>
#include <utility>

#include "mcpsidecar/base/text.hpp"

namespace mcpsidecar {
namespace {

struct Unit {
  std::string_view spellings;
  double factor;
};

constexpr std::array<Unit, 5> kSizeUnits{
    {{"b", 1}, {"k kb kib", kKiB}, {"m mb mib mi", kMiB}, {"g gb gib gi", kGiB}, {"t tb tib", kGiB * 1024}}};
constexpr std::array<Unit, 5> kTimeUnits{{{"ms", 1},
                                          {"s sec second seconds", 1e3},
                                          {"m min minute minutes", 60e3},
                                          {"h hour hours", 3600e3},
                                          {"d day days", 86400e3}}};

// Takes one number and its unit off the front of `text`.
std::optional<double> take_quantity(std::string_view& text, std::span<const Unit> units) {
  double number = 0;
  const auto parsed =
      std::from_chars(text.data(), text.data() + text.size(), number, std::chars_format::fixed);
  if (parsed.ec != std::errc() || !std::isfinite(number) || number < 0) return std::nullopt;
  text = trim(text.substr(static_cast<size_t>(parsed.ptr - text.data())));
  const std::string_view written = text.substr(0, text.find_first_of("0123456789"));
  text.remove_prefix(written.size());
  const std::string name = lower(trim(written));
  for (const Unit& unit : units) {
    for (const std::string_view spelling : split(unit.spellings, ' ')) {
      if (spelling == name && number * unit.factor < 1e15) return number * unit.factor;
    }
  }
  return std::nullopt;
}

}  // namespace

std::optional<Bytes> parse_size(std::string_view text) {
  text = trim(text);
  const auto size = take_quantity(text, kSizeUnits);
  if (!size || !text.empty()) return std::nullopt;
  return static_cast<Bytes>(*size);
}

std::string format_size(Bytes size) {
  for (const auto& [unit, name] : {std::pair(kGiB, "GiB"), std::pair(kMiB, "MiB"), std::pair(kKiB, "KiB")}) {
    if (size >= unit)
      return fmt::format("{:.4g} {}", static_cast<double>(size) / static_cast<double>(unit), name);
  }
  return count_of(size, "byte");
}

std::optional<Milliseconds> parse_duration(std::string_view text) {
  text = trim(text);
  if (text.empty()) return std::nullopt;
  double total = 0;
  while (!text.empty()) {
    const auto part = take_quantity(text, kTimeUnits);
    if (!part || total > 1e15) return std::nullopt;
    total += *part;
  }
  return Milliseconds(static_cast<std::int64_t>(total));
}

std::string format_duration(Milliseconds duration) {
  const auto ms = duration.count();
  if (ms > 0 && ms % 3'600'000 == 0) return fmt::format("{} h", ms / 3'600'000);
  if (ms > 0 && ms % 60'000 == 0) return fmt::format("{} min", ms / 60'000);
  if (ms % 1000 == 0) return fmt::format("{} s", ms / 1000);
  return ms < 1000 ? fmt::format("{} ms", ms) : fmt::format("{:.1f} s", static_cast<double>(ms) / 1000);
}

std::string utc_timestamp(std::chrono::system_clock::time_point time) {
  const std::time_t seconds = std::chrono::system_clock::to_time_t(time);
  // Every audit record has one, and most are of the same second as the last.
  thread_local std::optional<std::time_t> latest;
  thread_local std::array<char, 32> text{};
  if (std::tm parts{}; std::exchange(latest, seconds) != seconds)
    std::strftime(text.data(), text.size(), "%FT%T", ::gmtime_r(&seconds, &parts));
  const auto ms = std::chrono::duration_cast<Milliseconds>(time.time_since_epoch()).count() % 1000;
  return fmt::format("{}.{:03}Z", text.data(), ms);
}

}  // namespace mcpsidecar
