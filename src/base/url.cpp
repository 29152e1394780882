#include "mcpsidecar/base/url.hpp"

#include <fmt/format.h>

#include "mcpsidecar/base/cidr.hpp"
#include "mcpsidecar/base/text.hpp"

namespace mcpsidecar {

std::optional<Authority> Authority::parse(std::string_view text) {
  Authority authority;
  const size_t colon = text.rfind(':');
  if (colon != std::string_view::npos && !text.ends_with(']')) {
    const auto port = parse_unsigned(text.substr(colon + 1));
    if (!port || *port == 0 || *port > 65535) return std::nullopt;
    authority.port = static_cast<std::uint16_t>(*port);
    text = text.substr(0, colon);
  }
  if (text.starts_with('[') && text.ends_with(']')) {
    text = text.substr(1, text.size() - 2);
    if (!contains(text, ":") || contains(text, "/") || !Cidr::parse(text)) return std::nullopt;
  } else if (!is_word(text, "-._")) {
    return std::nullopt;
  }
  authority.host = lower(text);
  return authority;
}

std::string Authority::text() const {
  const std::string name = contains(host, ":") ? fmt::format("[{}]", host) : host;
  return port ? fmt::format("{}:{}", name, *port) : name;
}

std::optional<Url> Url::parse(std::string_view text) {
  if (has_control_characters(text) || contains(text, " ")) return std::nullopt;
  auto [scheme, rest] = split_once(split_once(text, '#').first, ':');
  Url url{.tls = lower(scheme) == "https"};
  if ((!url.tls && lower(scheme) != "http") || !rest.starts_with("//")) return std::nullopt;
  rest.remove_prefix(2);
  std::string_view location = rest.substr(0, rest.find_first_of("/?"));
  url.target = rest.substr(location.size());
  if (!url.target.starts_with('/')) url.target.insert(0, "/");
  if (const size_t at = location.rfind('@'); at != std::string_view::npos) {
    url.user_info = location.substr(0, at);
    location.remove_prefix(at + 1);
  }
  const auto authority = Authority::parse(location);
  if (!authority) return std::nullopt;
  url.host = authority->host;
  url.port = authority->port.value_or(url.tls ? 443 : 80);
  return url;
}

std::string Url::origin() const {
  const Authority authority{host, has_default_port() ? std::nullopt : std::optional(port)};
  return fmt::format("{}://{}", tls ? "https" : "http", authority.text());
}

}  // namespace mcpsidecar
