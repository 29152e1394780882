#pragma once

#include <map>

#include "mcpsidecar/base/memory_budget.hpp"
#include "mcpsidecar/http/server.hpp"
#include "mcpsidecar/sidecar/action_log.hpp"
#include "mcpsidecar/sidecar/budget.hpp"
#include "mcpsidecar/sidecar/inference.hpp"
#include "mcpsidecar/sidecar/setup.hpp"
#include "mcpsidecar/sidecar/target.hpp"

namespace mcpsidecar::sidecar {

// For a request to the sidecar's own URL, also once it is decoded. An intercepted request has no limit.
inline constexpr Bytes kMaxBrokeredRequest = 32 * kMiB;

// A proxy to model providers, git servers, registries and other HTTP APIs. It applies their rules and adds
// the credentials, so the workload never holds them.
class Broker {
 public:
  Broker(spec::BrokerConfig config, const Setup& setup);

  // These three are for requests to the sidecar's own URL. Each returns nullopt or false if the path belongs
  // to none of the APIs. record_rejected() records a request that the HTTP server refused.
  [[nodiscard]] bool serves(const http::Request& request) const;
  std::optional<http::Response> handle(const http::Request& request);
  bool record_rejected(const http::Request& request, const std::string& why);

  // Starts the server to which Squid gives the requests for the intercepted hosts.
  std::unique_ptr<http::Server> serve_intercepted(const std::string& address, std::uint16_t port,
                                                  const TlsIdentity& identity);

 private:
  struct Endpoint {
    Endpoint(const spec::Api& api, const Setup& setup, std::shared_ptr<Budget> its_budget);
    http::Client client;
    std::shared_ptr<Budget> budget;
  };

  http::Response respond(Target target, const http::Request& request);
  http::Response call(const Target& target, const http::Request& request, http::Stream& stream);
  void record_rejected_interception(const http::Request& request, const RequestError& error);

  const spec::BrokerConfig config_;
  Environment secrets_;
  Redactor redactor_;
  Recorder recorder_;
  ActionLog actions_{recorder_};
  std::shared_ptr<ReplayClient> replay_;
  std::map<const spec::Api*, Endpoint> endpoints_;
  // For the bodies of model requests, once they are decoded and once they are parsed.
  MemoryBudget decoded_{2 * kMaxBrokeredRequest};
  MemoryBudget parsed_{Inference::kMaxParsed};
};

}  // namespace mcpsidecar::sidecar
