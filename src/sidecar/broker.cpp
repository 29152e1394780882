#include "mcpsidecar/sidecar/broker.hpp"

#include <nlohmann/json.hpp>

#include "mcpsidecar/archive/content_coding.hpp"
#include "mcpsidecar/base/log.hpp"
#include "mcpsidecar/mcp/protocol.hpp"
#include "mcpsidecar/sidecar/brokered_call.hpp"
#include "mcpsidecar/sidecar/forwarding.hpp"

namespace mcpsidecar::sidecar {
namespace {

http::ClientOptions options_for(const spec::Api& api, const Setup& setup) {
  http::ClientOptions options = setup.client_options(api.remote);
  options.idle_timeout = api.idle_timeout;
  return options;
}

// Most clients read no reply until they have sent their whole body, and Squid ends a tunnel as soon as one
// side closes. So a refusal waits for the end of the body.
void discard_body(const http::Request& request) {
  try {
    while (request.next_piece && !request.next_piece().empty()) {
    }
  } catch (const RequestError& error) {
    log::debug("{}", error.what());
  }
}

}  // namespace

Broker::Endpoint::Endpoint(const spec::Api& api, const Setup& setup, std::shared_ptr<Budget> its_budget)
    : client(api.remote.parsed(), options_for(api, setup)), budget(std::move(its_budget)) {}

Broker::Broker(spec::BrokerConfig config, const Setup& setup)
    : config_(std::move(config)),
      secrets_(setup.secrets),
      redactor_(setup.redactor()),
      recorder_(setup.recorder),
      replay_(setup.replay) {
  const auto for_models =
      std::make_shared<Budget>("[model]", config_.model.max_requests, config_.model.max_total_tokens);
  for (const spec::Api& api : config_.apis)
    endpoints_.try_emplace(&api, api, setup,
                           api.service == spec::Service::kModel
                               ? for_models
                               : std::make_shared<Budget>(api.remote.reason, api.max_requests));
}

bool Broker::serves(const http::Request& request) const {
  return mounted_target(config_.apis, request).has_value();
}

std::optional<http::Response> Broker::handle(const http::Request& request) {
  auto target = mounted_target(config_.apis, request);
  if (!target) return std::nullopt;
  return respond(std::move(*target), request);
}

bool Broker::record_rejected(const http::Request& request, const std::string& why) {
  const auto target = mounted_target(config_.apis, request);
  if (target)
    record_invalid_request(recorder_, call_kind(*target->api), target_fields(*target, request), why);
  return target.has_value();
}

std::unique_ptr<http::Server> Broker::serve_intercepted(const std::string& address, std::uint16_t port,
                                                        const TlsIdentity& identity) {
  const http::ServerOptions options{
      .host = address,
      .port = port,
      .max_connections = 512,
      .tunnel_tls = identity,
      // git pauses in the middle of a push while it compresses.
      .body_timeout = std::chrono::minutes(10),
      .takes_encoded_body = [](const http::Request& /*head*/) { return true; },
      .streams_bodies = true,
      .on_rejected = [this](const http::Request& request,
                            const RequestError& error) { record_rejected_interception(request, error); }};
  return std::make_unique<http::Server>(options, [this](const http::Request& request) {
    auto target = intercepted_target(config_.apis, request);
    return target ? respond(std::move(*target), request)
                  : http::plain_response(421, "mcpsidecar: this host is not intercepted");
  });
}

void Broker::record_rejected_interception(const http::Request& request, const RequestError& error) {
  if (const auto target = intercepted_target(config_.apis, request))
    record_invalid_request(recorder_, call_kind(*target->api), target_fields(*target, request), error.what(),
                           error.code == "tls_failed" ? "TlsFailed" : "InvalidRequest");
}

http::Response Broker::respond(Target target, const http::Request& request) {
  return {.later = [this, target = std::move(target), &request](const std::shared_ptr<http::Stream>& stream) {
    try {
      http::Response response = call(target, request, *stream);
      if (!stream->is_open()) discard_body(request);
      return response;
    } catch (const RequestError& error) {
      record_invalid_request(recorder_, call_kind(*target.api), target_fields(target, request), error.what());
      return error_for(target, request, error.status, error.code, error.what());
    } catch (const mcp::RpcError& unrecorded) {
      if (stream->is_open()) throw;
      return error_for(target, request, 424, "not_recorded", unrecorded.what());
    }
  }};
}

http::Response Broker::call(const Target& target, const http::Request& request, http::Stream& stream) {
  const bool is_model = target.api->service == spec::Service::kModel;
  std::string_view body = request.body;
  std::optional<MemoryBudget::Reservation> for_decoded;
  std::string decoded;
  if (is_model && !body.empty() && is_encoded(request.headers)) {
    for_decoded.emplace(decoded_, kMaxBrokeredRequest, stream.gone());
    decoded = decode_content(http::header(request.headers, "content-encoding"), body, kMaxBrokeredRequest);
    for_decoded->shrink_to(decoded.size());
    body = decoded;
  }
  const Bytes size = is_model ? parsed_size(body) : 0;
  const MemoryBudget::Reservation for_parsed(parsed_, size > Inference::kMaxParsed ? 0 : size, stream.gone());
  Endpoint& endpoint = endpoints_.at(target.api);
  const CallContext context{config_.model,    secrets_,
                            redactor_,        recorder_,
                            *replay_,         endpoint.client,
                            *endpoint.budget, is_model && config_.model.record_actions ? &actions_ : nullptr};
  return BrokeredCall(context, target, request, body, stream).perform();
}

}  // namespace mcpsidecar::sidecar
