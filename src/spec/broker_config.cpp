#include "mcpsidecar/spec/broker_config.hpp"

#include <algorithm>
#include <array>
#include <set>

namespace mcpsidecar::spec {

std::string_view name_of(Service service) {
  static constexpr std::array kNames{"credentials", "model", "git", "registries"};
  return kNames.at(static_cast<size_t>(service));
}

bool Api::gets_secret() const {
  return service == Service::kModel ||
         std::ranges::any_of(remote.headers, [](const Header& header) { return !header.variable.empty(); });
}

Strings BrokerConfig::intercepted_hosts() const {
  std::set<std::string> hosts;
  for (const Api& api : apis) {
    for (const std::string& url : api.intercepted) hosts.insert(Url::parse(url).value().host);
  }
  return {hosts.begin(), hosts.end()};
}

std::string Api::mount() const {
  if (service == Service::kCredentials) return "/api/" + name;
  if (service != Service::kModel) return "";
  // Some clients expect an OpenAI base URL to end in "/v1".
  return "/model/" + name + (dialect == Dialect::kOpenAi ? "/v1" : "");
}

const std::vector<Provider>& all_providers() {
  static const std::vector<Provider> kProviders{
      {Dialect::kOpenAi,
       "openai",
       "https://api.openai.com/v1",
       ".openai.com",
       "OPENAI_API_KEY",
       {"OPENAI_BASE_URL", "OPENAI_API_BASE"},
       {{"POST", "/responses"},
        {"POST", "/responses/compact"},
        {"POST", "/chat/completions"},
        {"POST", "/completions"},
        {"POST", "/embeddings"},
        {"POST", "/responses/input_tokens", false},
        {"GET", "/models", false},
        {"GET", "/models/*", false}}},
      {Dialect::kAnthropic,
       "anthropic",
       "https://api.anthropic.com",
       ".anthropic.com",
       "ANTHROPIC_API_KEY",
       {"ANTHROPIC_BASE_URL", "ANTHROPIC_API_BASE"},
       {{"POST", "/v1/messages"},
        {"POST", "/v1/messages/count_tokens", false},
        {"GET", "/v1/models", false},
        {"GET", "/v1/models/*", false}},
       {"ANTHROPIC_HOST"}},
  };
  return kProviders;
}

const Provider& provider_of(Dialect dialect) {
  return *std::ranges::find(all_providers(), dialect, &Provider::dialect);
}

}  // namespace mcpsidecar::spec
