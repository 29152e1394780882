#pragma once

#include <vector>

#include "mcpsidecar/base/units.hpp"
#include "mcpsidecar/spec/remote.hpp"

namespace mcpsidecar::spec {

// The model provider whose protocol an API speaks. kNone is for any other API.
enum class Dialect : std::uint8_t { kNone, kOpenAi, kAnthropic };

// A kind of request that the broker forwards.
struct Route {
  std::string method;
  // A pattern for the part of the path after the base URL.
  std::string path;
  // Whether requests on this route count against the budget.
  bool metered = true;
};

// The part of the spec that an API comes from. Each has a log of its own in the record.
enum class Service : std::uint8_t { kCredentials, kModel, kGit, kRegistry };
std::string_view name_of(Service service);

// What may be pushed to a git remote.
struct PushRules {
  // Patterns for the names after refs/heads/ and refs/tags/.
  Strings branches;
  Strings tags;
  // Whether those may also be deleted.
  bool deletes = false;

  [[nodiscard]] bool allows_any() const { return !branches.empty() || !tags.empty(); }
};

// An HTTP API that the workload reaches through the sidecar.
struct Api {
  std::string name;
  Service service = Service::kCredentials;
  Dialect dialect = Dialect::kNone;
  Remote remote;
  std::vector<Route> routes;
  // For a model API: the host variable that holds the key. Empty if no key is sent.
  std::string key_variable;
  bool key_optional = false;
  // The workload's variables that are set to the sidecar's URL for this API, and those that are set to a
  // placeholder in place of the key.
  Strings url_variables;
  Strings placeholder_variables;
  // Applies only to an API of [[credentials]]. Model APIs share the budget in ModelRules.
  std::uint64_t max_requests = kUnlimited;
  Milliseconds idle_timeout = std::chrono::minutes(10);

  // The URLs that lead to `remote` in the workload, because Squid gives their hosts to the sidecar.
  Strings intercepted;
  // For a git remote: its rules, and the other URLs that git replaces with the remote's.
  PushRules push;
  Strings other_urls;
  // For a registry: how the paths of package files end.
  Strings package_suffixes;

  // The URL path under which the sidecar serves this API, such as "/api/NAME". Empty for a git remote or a
  // registry, which is only intercepted.
  [[nodiscard]] std::string mount() const;
  // Whether its replies could hold a secret, because its requests do.
  [[nodiscard]] bool gets_secret() const;
};

// The budget and the restrictions that all model APIs of a run share.
struct ModelRules {
  std::uint64_t max_total_tokens = kUnlimited;
  std::uint64_t max_requests = kUnlimited;
  // Patterns for model names.
  Strings allowed_models{"*"};
  Strings provider_tools;
  // Whether the provider may fetch inputs by URL.
  bool url_inputs = false;
  // Whether the broker asks for token counts in streamed chat completions.
  bool ask_for_usage = true;
  // Whether the tool calls in the model's replies, and their results, are recorded.
  bool record_actions = false;
};

// The configuration of the broker: the part of the sidecar that adds credentials to the workload's requests.
struct BrokerConfig {
  std::vector<Api> apis;
  ModelRules model;

  // The hosts of the intercepted URLs.
  [[nodiscard]] Strings intercepted_hosts() const;
};

// One model API, and how its SDKs are configured.
struct Provider {
  Dialect dialect;
  std::string name;
  std::string base_url;
  // What the workload may reach when the broker is off.
  std::string domain;
  std::string key_variable;
  Strings url_variables;
  std::vector<Route> routes;
  // Other clients' variables for the base URL. They lead to the broker too, unless the spec sets them.
  Strings other_url_variables;
};

const std::vector<Provider>& all_providers();
const Provider& provider_of(Dialect dialect);

}  // namespace mcpsidecar::spec
