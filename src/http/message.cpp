#include "mcpsidecar/http/message.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "mcpsidecar/base/cidr.hpp"
#include "mcpsidecar/base/text.hpp"
#include "mcpsidecar/base/url.hpp"

namespace mcpsidecar::http {

std::string header(const Headers& headers, const std::string& name) {
  const auto found = headers.find(name);
  return found == headers.end() ? std::string() : found->second;
}

bool add_header(Headers& headers, std::string_view name, std::string value) {
  std::ranges::replace(value, '\t', ' ');
  if (has_control_characters(value)) return false;
  const auto [entry, fresh] = headers.try_emplace(lower(name));
  entry->second = fresh ? std::move(value) : entry->second + ", " + value;
  return true;
}

std::string bearer_token(const Headers& headers) {
  const std::string authorization = header(headers, "authorization");
  const auto [scheme, token] = split_once(authorization, ' ');
  return lower(scheme) == "bearer" ? std::string(trim(token)) : "";
}

std::string challenge_parameter(std::string_view challenge, std::string_view name) {
  for (std::string_view rest = challenge; contains(rest, "=");) {
    auto [before, after] = split_once(rest, '=');
    before = trim(before);
    after = trim(after);
    const bool is_quoted = after.starts_with('"');
    const auto [value, next] = is_quoted ? split_once(after.substr(1), '"') : split_once(after, ',');
    if (lower(before.substr(before.find_last_of(" ,") + 1)) == name) return std::string(trim(value));
    rest = next;
  }
  return "";
}

std::optional<std::string> foreign_header(const Headers& headers, const std::vector<std::string>& hosts,
                                          LocalPages local_pages) {
  const auto listed = [&](const std::string& name) { return std::ranges::count(hosts, name) != 0; };
  const auto host = Authority::parse(header(headers, "host"));
  if (!host || !(is_loopback(host->host) || listed(host->host) || listed("*"))) return "Host";
  if (!headers.contains("origin")) return std::nullopt;
  const auto origin = Url::parse(header(headers, "origin"));
  if (!origin) return "Origin";
  const bool is_own =
      origin->host == host->host && origin->port == host->port.value_or(origin->tls ? 443 : 80);
  const bool is_local = is_loopback(origin->host) && (is_own || local_pages == LocalPages::kAdmit);
  if (!listed(origin->host) && !is_local) return "Origin";
  return std::nullopt;
}

Response plain_response(int status, std::string_view line) {
  return {status, {{"content-type", "text/plain; charset=utf-8"}}, fmt::format("{}\n", line)};
}

}  // namespace mcpsidecar::http
