#include "mcpsidecar/sidecar/target.hpp"

#include <fmt/format.h>

#include <nlohmann/json.hpp>

#include "mcpsidecar/base/pattern.hpp"
#include "mcpsidecar/sidecar/rules.hpp"

namespace mcpsidecar::sidecar {
namespace {

// nullopt unless `path` is `base`, or under it. `base` ends in no slash.
std::optional<std::string_view> path_under(std::string_view base, std::string_view path) {
  if (!path.starts_with(base) || (path.size() > base.size() && path[base.size()] != '/')) return std::nullopt;
  return path.substr(base.size());
}

Target target_in(const spec::Api& api, const http::Request& request, std::string_view path,
                 std::string url = "") {
  return {&api, std::string(path), std::string(split_once(request.target, '?').second), std::move(url),
          find_route(api, request.method, path.empty() ? "/" : path)};
}

// Squid passes plain HTTP on with its whole URL as the target.
std::optional<Url> allowed_url(const http::Request& request) {
  if (request.tunnel.empty()) {
    const auto url = Url::parse(request.path());
    return url && !url->tls ? url : std::nullopt;
  }
  const auto authority = Authority::parse(request.tunnel);
  if (!authority || !authority->port) return std::nullopt;
  return Url{
      .tls = true, .host = authority->host, .port = *authority->port, .target = std::string(request.path())};
}

}  // namespace

const spec::Route* find_route(const spec::Api& api, const std::string& method, std::string_view path) {
  const std::string decoded = percent_decoded(path);
  if (has_dot_segment(path) || has_control_characters(decoded) || contains(decoded, "//") ||
      decoded.find_first_of("\\;?#") != std::string::npos)
    return nullptr;
  const auto found = std::ranges::find_if(api.routes, [&](const spec::Route& route) {
    // Servers differ on whether %2F is a slash, so it must be allowed either way.
    return route.method == method && pattern_matches(route.path, path) &&
           pattern_matches(percent_decoded(route.path), decoded);
  });
  return found == api.routes.end() ? nullptr : &*found;
}

bool is_package_file(const Target& target) {
  const std::string path = percent_decoded(target.path);
  return std::ranges::any_of(target.api->package_suffixes,
                             [&](const std::string& end) { return path.ends_with(end); });
}

std::optional<Target> mounted_target(const std::vector<spec::Api>& apis, const http::Request& request) {
  for (const spec::Api& api : apis) {
    const std::string mount = api.mount();
    const auto path = path_under(mount, request.path());
    if (!path || mount.empty()) continue;
    Target target = target_in(api, request, *path);
    if (target.route != nullptr || api.dialect != spec::Dialect::kAnthropic) return target;
    // Some clients, such as OpenCode, take Anthropic's base URL to end in "/v1".
    Target versioned = target_in(api, request, fmt::format("/v1{}", *path));
    return versioned.route != nullptr ? versioned : target;
  }
  return std::nullopt;
}

std::optional<Target> intercepted_target(const std::vector<spec::Api>& apis, const http::Request& request) {
  const auto url = allowed_url(request);
  if (!url) return std::nullopt;
  const std::string whole = url->origin() + url->target;
  std::optional<Target> under_base;
  std::optional<Target> same_origin;
  for (const spec::Api& api : apis) {
    for (const std::string& text : api.intercepted) {
      const Url base = Url::parse(text).value();
      if (base.origin() != url->origin()) continue;
      if (!same_origin) same_origin = {.api = &api, .path = url->target, .url = whole};
      const auto path = path_under(without_trailing_slashes(split_once(base.target, '?').first), url->target);
      if (!path || !url->target.starts_with('/')) continue;
      Target target = target_in(api, request, *path, whole);
      if (target.route != nullptr) return target;
      if (!under_base) under_base = std::move(target);
    }
  }
  return under_base ? under_base : same_origin;
}

void check_intercepted(const http::Request& request) {
  const Url url = allowed_url(request).value();
  const auto mismatch = [&](std::string_view what, std::string_view given) {
    return Refusal("HostMismatch", fmt::format("the connection is for {}, but its {} is {}", url.origin(),
                                               what, to_text(text_prefix(given, 253))));
  };
  if (!request.tls_name.empty() && lower(request.tls_name) != url.host)
    throw mismatch("TLS name", request.tls_name);
  const std::string header = http::header(request.headers, "host");
  if (const auto host = Authority::parse(header);
      !host || host->host != url.host || host->port.value_or(url.port) != url.port)
    throw mismatch("Host header", header);
  if (request.headers.contains("upgrade"))
    throw Refusal(
        "UpgradeNotAllowed",
        fmt::format("the rules for {} can't be applied to a WebSocket or another upgrade", url.origin()));
}

}  // namespace mcpsidecar::sidecar
