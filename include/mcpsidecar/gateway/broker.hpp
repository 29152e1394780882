#pragma once

#include <list>
#include <optional>

#include "mcpsidecar/gateway/budget.hpp"
#include "mcpsidecar/gateway/setup.hpp"
#include "mcpsidecar/policy/brokerage.hpp"

namespace mcpsidecar::gateway {

inline constexpr Bytes kMaxBrokeredRequest = 32 * kMiB;

// Passes requests to model providers and other HTTP APIs, and adds the credentials that the workload never
// has.
class Broker {
 public:
  Broker(policy::Brokerage brokerage, const Setup& setup);

  // nullopt for a request that is for none of its APIs.
  std::optional<http::Response> handle(const http::Request& request);

 private:
  struct Endpoint {
    Endpoint(const policy::Api& its_api, const Setup& setup, std::shared_ptr<Budget> its_budget);

    const policy::Api& api;
    http::Client client;
    std::shared_ptr<Budget> budget;
  };
  class Call;

  const policy::Brokerage brokerage_;
  Environment secrets_;
  Redactor redactor_;
  Recorder recorder_;
  std::shared_ptr<Tape> tape_;
  std::list<Endpoint> endpoints_;
};

}  // namespace mcpsidecar::gateway
