#pragma once

#include <chrono>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace mcpsidecar {

using Bytes = std::uint64_t;
inline constexpr Bytes kKiB = 1024;
inline constexpr Bytes kMiB = 1024 * kKiB;
inline constexpr Bytes kGiB = 1024 * kMiB;

using Milliseconds = std::chrono::milliseconds;

// "512m", "1.5 GB", "2GiB": the unit is required, and is a power of 1024 as in Docker.
std::optional<Bytes> parse_size(std::string_view text);
std::string format_size(Bytes size);

// "90s", "10m", "1h30m", "500ms".
std::optional<Milliseconds> parse_duration(std::string_view text);
std::string format_duration(Milliseconds duration);

// 2026-01-31T09:05:00.123Z
std::string utc_timestamp(std::chrono::system_clock::time_point time = std::chrono::system_clock::now());

}  // namespace mcpsidecar
