#include "mcpsidecar/serve/values.hpp"

#include <fmt/format.h>

#include <cmath>

#include <nlohmann/json.hpp>

#include "mcpsidecar/base/error.hpp"

namespace mcpsidecar::serve {
namespace {

Error expected(std::string_view what) { return {"", "", fmt::format("expected {}", what)}; }

std::optional<double> number_in(const Json& value) {
  const Json number = value.is_string() ? parse_json(value.get<std::string>()).value_or(Json()) : value;
  return number.is_number() ? std::optional(number.get<double>()) : std::nullopt;
}

}  // namespace

std::string as_string(const Json& value) {
  if (!value.is_string()) throw expected("text");
  return value;
}

bool as_boolean(const Json& value) {
  if (value.is_boolean()) return value;
  const std::string word = value.is_string() ? lower(as_string(value)) : "";
  if (word == "true" || word == "yes" || word == "on" || word == "1") return true;
  if (word == "false" || word == "no" || word == "off" || word == "0") return false;
  throw expected("true or false");
}

double as_number(const Json& value, double least, double most) {
  const auto number = number_in(value);
  if (!number || *number < least || *number > most)
    throw expected(fmt::format("a number from {} to {}", least, most));
  return *number;
}

std::uint64_t as_count(const Json& value, std::uint64_t least, std::uint64_t most) {
  const double number = as_number(value, static_cast<double>(least), static_cast<double>(most));
  if (std::floor(number) != number) throw expected("a whole number");
  return static_cast<std::uint64_t>(number);
}

Bytes as_size(const Json& value, Bytes least) {
  const auto number = number_in(value);
  const auto size = number              ? static_cast<Bytes>(std::clamp(*number, 0.0, 1e15))
                    : value.is_string() ? parse_size(as_string(value))
                                        : std::nullopt;
  if (!size || *size < least)
    throw expected(
        fmt::format(R"(a size of at least {}, such as "512m"; a bare number is bytes)", format_size(least)));
  return *size;
}

Milliseconds as_duration(const Json& value, Milliseconds least) {
  const auto seconds = number_in(value);
  const auto time = seconds             ? Milliseconds(std::llround(std::clamp(*seconds, -1.0, 1e9) * 1000))
                    : value.is_string() ? parse_duration(as_string(value))
                                        : std::nullopt;
  if (!time || *time < least || *time > std::chrono::days(365))
    throw expected(fmt::format(R"(a number of seconds {} 0, or a time such as "10m", up to a year)",
                               least.count() > 0 ? "above" : "from"));
  return *time;
}

Strings as_list(const Json& value) {
  if (!value.is_array() && !value.is_string()) throw expected("a list");
  Strings entries;
  for (const Json& each : value) {
    const std::string text = as_string(each);
    for (const std::string_view part : split(text, ',')) {
      if (!trim(part).empty()) entries.emplace_back(trim(part));
    }
  }
  return entries;
}

}  // namespace mcpsidecar::serve
