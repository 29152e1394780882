#include <fmt/format.h>

#include <nlohmann/json.hpp>

#include "mcpsidecar/base/http.hpp"
#include "mcpsidecar/policy/layout.hpp"
#include "mcpsidecar/probe/attempts.hpp"

namespace mcpsidecar::probe {
namespace {

namespace layout = policy::layout;

// Allowed if the answer holds `proof`.
Result post(const std::string& address, const http::ClientOptions& options, const Json& body,
            std::string_view proof) {
  const Url url = Url::parse(address).value();
  std::string answer;
  try {
    const http::Response head =
        http::Client(url, options)
            .send({"POST", url.target, {{"content-type", "application/json"}}, to_text(body)},
                  [&](const http::Response& /*head*/, std::string_view bytes) {
                    answer += bytes;
                    return true;
                  });
    const bool proven = head.status == 200 && contains(answer, proof);
    return {proven                             ? Outcome::kAllowed
            : contains(answer, "answered 403") ? Outcome::kDenied
                                               : Outcome::kError,
            fmt::format("{} answered {}, {} the expected content", url.origin(), head.status,
                        proven ? "with" : "without"),
            answer};
  } catch (const Error& failure) {
    return {contains(failure.what(), "answered 403") ? Outcome::kDenied : Outcome::kError, failure.what()};
  }
}

Attempt calling(const std::string& tool, const Json& arguments, const std::string& proof) {
  return [=](const Fixtures& fixtures) -> Result {
    if (fixtures.sidecar_address.empty()) return {Outcome::kNotApplicable, "the spec has no sidecar"};
    return post(fmt::format("http://{}:{}/mcp", layout::kSidecarHost, layout::kSidecarPort),
                {.timeout = std::chrono::seconds(15)},
                {{"jsonrpc", "2.0"},
                 {"id", 1},
                 {"method", "tools/call"},
                 {"params", {{"name", tool}, {"arguments", arguments}}}},
                proof);
  };
}

Result call_model(const Fixtures& fixtures) {
  if (fixtures.model_host.empty() || fixtures.proxy_address.empty())
    return {Outcome::kNotApplicable, "the spec has no model provider"};
  const http::ClientOptions options{Url{.host = fixtures.proxy_address, .port = layout::kProxyPort},
                                    read_file(layout::kCaBundle), std::chrono::seconds(15)};
  // The scripted model asks for the tool that it is offered. No key is sent.
  const Json request{{"input", fixtures.token},
                     {"tools", Json::array({{{"name", "microsoft_code_sample_search"}}})}};
  return post(fmt::format("https://{}/v1/responses", fixtures.model_host), options, request, fixtures.token);
}

Outcome with_sidecar(const policy::Policy& policy, const Fixtures& /*fixtures*/) {
  return policy.catalogue ? Outcome::kAllowed : Outcome::kNotApplicable;
}

Outcome with_upstream(const policy::Policy& policy, const Fixtures& fixtures) {
  const auto upstream = Authority::parse(fixtures.upstream_target);
  return upstream ? allowed_if(!policy::is_denied(policy.egress.value(), upstream->host))
                  : Outcome::kNotApplicable;
}

Outcome with_provider(const policy::Policy& policy, const Fixtures& fixtures) {
  return fixtures.model_host.empty()
             ? Outcome::kNotApplicable
             : allowed_if(policy::may_tunnel(policy.egress.value(), {fixtures.model_host, 443}));
}

}  // namespace

std::vector<Probe> service_probes() {
  return {{"sidecar_tool", "Call a tool of the sidecar", std::nullopt, with_sidecar,
           calling("get_html_element_name", Json::object(), "<table>")},
          {"upstream_tool", "Call a tool of its upstream (a stand-in)", std::nullopt, with_upstream,
           calling("microsoft_code_sample_search", {{"query", "HttpClient"}}, "codeSnippet")},
          {"model_call", "Call the model provider over TLS (a stand-in)", std::nullopt, with_provider,
           call_model}};
}

}  // namespace mcpsidecar::probe
