#include <nlohmann/json.hpp>

#include "mcpsidecar/crypto/hash.hpp"
#include "mcpsidecar/sidecar/control.hpp"

template <>
struct nlohmann::adl_serializer<mcpsidecar::Milliseconds> {
  static void to_json(json& out, const mcpsidecar::Milliseconds& time) { out = time.count(); }
  static void from_json(const json& in, mcpsidecar::Milliseconds& time) {
    time = mcpsidecar::Milliseconds(in.get<std::int64_t>());
  }
};

namespace mcpsidecar::spec {

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Header, name, before, variable, after, basic_user)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Remote, url, headers, reason)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Catalogue::Rule, arguments, max_calls, line)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Catalogue::Server, name, remote, tools, prompts, resources, prefix,
                                   protocol, inputs, rules, timeout, builtin, may_log_in)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Catalogue::Tool, name, definition, server, constant)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Catalogue::File, name, content, description)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Catalogue, servers, tools, files, lock)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Route, method, path, metered)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(PushRules, branches, tags, deletes)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Api, name, service, dialect, remote, routes, key_variable, max_requests,
                                   idle_timeout, intercepted, push, package_suffixes)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(ModelRules, max_total_tokens, max_requests, allowed_models, provider_tools,
                                   url_inputs, ask_for_usage, record_actions)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(BrokerConfig, apis, model)

}  // namespace mcpsidecar::spec

namespace mcpsidecar::sidecar {

// CBOR, since files and secrets are bytes that JSON text can't carry.
std::string Configuration::encode() const {
  std::string bytes;
  Json::to_cbor(Json::array({catalogue ? Json(*catalogue) : Json(), broker, secrets, ca_bundle_pem, replay,
                             interception.certificate_pem, interception.key_pem}),
                bytes);
  return base64_encode(bytes);
}

Configuration Configuration::decode(std::string_view text) {
  const Json parts = Json::from_cbor(base64_decode(text).value());
  return {parts[0].is_null() ? std::nullopt : std::optional(parts[0].get<spec::Catalogue>()),
          parts[1],
          parts[2],
          parts[3],
          parts[4],
          {parts[5], parts[6]}};
}

}  // namespace mcpsidecar::sidecar
