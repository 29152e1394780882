#include "mcpsidecar/sidecar/forwarding.hpp"

#include <fmt/format.h>

#include <algorithm>

#include <nlohmann/json.hpp>

#include "mcpsidecar/base/json.hpp"
#include "mcpsidecar/base/pattern.hpp"

namespace mcpsidecar::sidecar {
namespace {

using spec::Dialect;

const Strings kForModels{"accept",
                         "content-type",
                         "user-agent",
                         "idempotency-key",
                         "x-stainless-*",
                         "anthropic-version",
                         "anthropic-beta",
                         "anthropic-workspace-id",
                         "anthropic-user-profile-id",
                         "x-app",
                         "x-claude-code-*",
                         "openai-beta",
                         "x-openai-internal-codex-*",
                         "x-openai-subagent",
                         "x-codex-*",
                         "originator",
                         "session-id",
                         "thread-id",
                         "x-client-request-id"};
const Strings kOfOneHop{"connection",        "keep-alive", "proxy-*",        "te", "trailer",
                        "transfer-encoding", "upgrade",    "content-length", "via"};
// Credentials, and ways to change the method, the path or the coding of the reply, in which a secret couldn't
// be masked.
const Strings kNotForApis{"host",      "expect",    "cookie",       "*auth*",      "*token*",
                          "*api-key*", "*api_key*", "*apikey*",     "*secret*",    "accept-encoding",
                          "range",     "*method*",  "x-original-*", "x-rewrite-*", "x-forwarded-*",
                          "forwarded", "x-real-ip", "sudo"};
const Strings kNotForClients{"set-cookie", "alt-svc", "strict-transport-security"};

}  // namespace

bool is_encoded(const http::Headers& headers) {
  const std::string coding = lower(http::header(headers, "content-encoding"));
  return !coding.empty() && coding != "identity";
}

http::Headers forwarded_headers(const spec::Api& api, const http::Headers& received) {
  http::Headers headers;
  for (const auto& [name, value] : received) {
    const bool passes = api.dialect != Dialect::kNone ? any_pattern_matches(kForModels, name)
                                                      : !any_pattern_matches(kOfOneHop, name) &&
                                                            !any_pattern_matches(kNotForApis, name);
    if (passes && is_word(name, "-")) headers[name] = value;
  }
  return headers;
}

http::Request upstream_request(const Target& target, const http::Request& request,
                               const Environment& secrets) {
  const spec::Api& api = *target.api;
  const Url base = api.remote.parsed();
  const auto [given_path, base_query] = split_once(base.target, '?');
  const std::string base_path = without_trailing_slashes(given_path);
  const std::string& path = target.path;
  const std::string& query = target.query;
  http::Request out{request.method,
                    fmt::format("{}{}", base_path, path.empty() && base_path.empty() ? "/" : path)};
  if (!base_query.empty() || !query.empty())
    out.target += fmt::format("?{}{}{}", base_query, base_query.empty() || query.empty() ? "" : "&", query);

  out.headers = forwarded_headers(api, request.headers);
  out.headers["accept-encoding"] = "identity";
  // A reply that needs no masking may be compressed or partial, unless its hash is recorded.
  for (const char* name : {"accept-encoding", "range"}) {
    if (!api.gets_secret() && !is_package_file(target) && request.headers.contains(name))
      out.headers[name] = request.headers.at(name);
  }
  if (const auto key = secrets.find(api.key_variable); key != secrets.end()) {
    // Anthropic's clients send it in either header, and it goes on in the one that they chose.
    const bool bearer = api.dialect == Dialect::kOpenAi ||
                        (request.headers.contains("authorization") && !request.headers.contains("x-api-key"));
    out.headers[bearer ? "authorization" : "x-api-key"] = (bearer ? "Bearer " : "") + key->second;
  }
  for (auto& [name, value] : api.remote.header_values(secrets)) out.headers[name] = std::move(value);
  return out;
}

http::Headers client_headers(const spec::Api& api, const http::Headers& received, const Redactor& redactor) {
  http::Headers headers;
  for (const auto& [name, value] : received) {
    // An SDK would follow a redirect by itself.
    if (any_pattern_matches(kOfOneHop, name) || any_pattern_matches(kNotForClients, name) ||
        (name == "location" && api.dialect != Dialect::kNone) ||
        (name == "accept-ranges" && (api.gets_secret() || api.service == spec::Service::kRegistry)))
      continue;
    if (redactor.text(name) == name) headers[name] = redactor.text(value);
  }
  return headers;
}

http::Response error_response(int status, std::string_view type, std::string_view message) {
  const std::string text = fmt::format("mcpsidecar: {}", message);
  http::Response response{status,
                          {{"content-type", "application/json"}},
                          to_text({{"type", "error"},
                                   {"message", text},
                                   {"error", {{"type", type}, {"code", type}, {"message", text}}}})};
  if (status < 500) response.headers["x-should-retry"] = "false";
  return response;
}

}  // namespace mcpsidecar::sidecar
