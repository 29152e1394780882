#include "mcpsidecar/sidecar/brokered_call.hpp"

#include <fmt/format.h>

#include "mcpsidecar/base/request_error.hpp"
#include "mcpsidecar/mcp/protocol.hpp"
#include "mcpsidecar/record/call_log.hpp"
#include "mcpsidecar/sidecar/forwarding.hpp"
#include "mcpsidecar/sidecar/rules.hpp"

namespace mcpsidecar::sidecar {
namespace {

using spec::Service;

// A reply up to this size is read whole, so that it is recorded before the client has it.
constexpr Bytes kMaxHeldModelReply = 32 * kMiB;
constexpr Bytes kMaxHeldApiReply = kMiB;
// What a reply that was cut short is taken to have cost, where the request set no limit.
constexpr std::uint64_t kUnseenOutput = 16384;

bool has_body(const http::Request& request) {
  return request.headers.contains("transfer-encoding") ||
         parse_unsigned(http::header(request.headers, "content-length")).value_or(0) > 0;
}

std::optional<GitCall> git_call_for(const Target& target, const http::Request& request) {
  if (target.api->service != Service::kGit) return std::nullopt;
  return std::make_optional<GitCall>(target, request);
}

}  // namespace

const record::CallKind& call_kind(const spec::Api& api) {
  return std::ranges::find(record::kCallFiles, name_of(api.service), &record::CallFile::service)->kind;
}

Json target_fields(const Target& target, const http::Request& request) {
  Json fields{{"api", target.api->name}, {"method", request.method}, {"path", target.path}};
  if (!target.url.empty()) fields["url"] = target.url;
  return fields;
}

http::Response error_for(const Target& target, const http::Request& request, int status,
                         std::string_view type, std::string_view message) {
  const bool shows_text = target.api->service == Service::kGit || target.api->service == Service::kRegistry ||
                          http::header(request.headers, "user-agent").starts_with("git/");
  return shows_text ? http::plain_response(status, fmt::format("mcpsidecar: {}", message))
                    : error_response(status, type, message);
}

BrokeredCall::BrokeredCall(const CallContext& context, const Target& target, const http::Request& request,
                           std::string_view body, http::Stream& stream)
    : context_(context),
      target_(target),
      api_(*target.api),
      request_(request),
      body_(body),
      stream_(stream),
      inference_(is_model() ? body : std::string_view()),
      git_(git_call_for(target, request)),
      audit_(context.recorder, call_kind(api_), intent()) {}

http::Response BrokeredCall::perform() {
  try {
    Json subject{{"kind", is_model() ? "model" : "api"},
                 {"name", api_.name},
                 {"path", target_.url.empty() ? target_.path : target_.url},
                 {"query", target_.query}};
    context_.replay.send(
        context_.client, std::move(subject), admit(),
        target_.url.empty() ? UINT64_MAX : ReplayClient::kMaxStreamedReply, {.stop = stream_.gone()},
        [this](const http::Response& head, std::string_view bytes) { return take(head, bytes); });
    if (stream_.gone().stop_requested()) throw Cancelled();
    return finish();
  } catch (const Refusal& refusal) {
    return refuse(refusal);
  } catch (const mcp::RpcError&) {
    throw;
  } catch (const RequestError& error) {
    audit_.failed("InvalidRequest", error.what());
    return error_for(target_, request_, error.status, error.code, error.what());
  } catch (const Error& error) {
    return fail(error);
  }
}

Json BrokeredCall::intent() const {
  Json fields = target_fields(target_, request_);
  fields["headers"] = forwarded_headers(api_, request_.headers);
  if (!is_model() || !target_.query.empty()) fields["query"] = target_.query;
  if (is_model())
    fields.update({{"model", text_prefix(inference_.model(), 256)}, {"stream", inference_.streams()}});
  else if (!request_.next_piece)
    fields["request_bytes"] = body_.size();
  if (git_) git_->describe(fields);
  return fields;
}

std::string BrokeredCall::route_refusal() const {
  const std::string refused = fmt::format("{} {} is not allowed", request_.method,
                                          text_prefix(target_.url.empty() ? target_.path : target_.url, 200));
  switch (api_.service) {
    case Service::kModel:
      return refused + ". The spec can grant it with extra_routes under [model]";
    case Service::kGit:
      return refused +
             ". The spec's [[git_remotes]] allow git's own protocol, for the repositories that they list";
    case Service::kRegistry:
      return refused + ". The spec's registries allow only downloads";
    default:
      return refused + ". The spec can grant it with methods and paths under [[credentials]]";
  }
}

http::Request BrokeredCall::admit() {
  if (!target_.url.empty()) check_intercepted(request_);
  // With this status Codex turns to plain HTTP at once. After a 403 it tries seven times.
  if (is_model() && request_.wants_upgrade)
    throw RequestError(426, "no_websocket", "the broker takes HTTP requests, and no WebSocket");
  if (context_.actions != nullptr) context_.actions->record_results(inference_.body());
  const bool is_upload =
      api_.service == Service::kRegistry && request_.method != "POST" && has_body(request_);
  if (target_.route == nullptr || is_upload) throw Refusal("RouteNotAllowed", route_refusal());
  if (git_) git_->check();
  http::Request out = upstream_request(target_, request_, context_.secrets);
  attach_body(out);
  if (is_model()) check_inference(out);
  if (target_.route->metered)
    hold_.emplace(context_.budget, is_model() ? inference_.worst_case() : 0, stream_.gone());
  return out;
}

void BrokeredCall::attach_body(http::Request& out) {
  out.body = git_ ? std::string_view(git_->body_start()) : body_;
  sent_ = out.body.size();
  if (!request_.next_piece || !has_body(request_)) return;
  if (!request_.headers.contains("transfer-encoding"))
    out.headers["content-length"] = request_.headers.at("content-length");
  out.next_piece = [this] {
    const std::string_view bytes = request_.next_piece();
    sent_ += bytes.size();
    return bytes;
  };
}

void BrokeredCall::check_inference(http::Request& out) {
  const spec::ModelRules& rules = context_.model_rules;
  const spec::Route& route = *target_.route;
  const auto is_route = [&](const spec::Route& each) {
    return each.method == route.method && each.path == route.path;
  };
  const bool extra = std::ranges::none_of(spec::provider_of(api_.dialect).routes, is_route);
  const bool upload = extra && rules.allowed_models == Strings{"*"} &&
                      http::header(out.headers, "content-type").starts_with("multipart/form-data");
  if (out.body.empty() && (extra || route.method == "GET")) return;
  if (upload && !inference_.is_json()) return;
  inference_.check(rules, extra ? Inference::Model::kOptional : Inference::Model::kRequired);
  out.headers["content-type"] = "application/json";
  if (!target_.path.ends_with("/completions") || !inference_.streams() || !rules.ask_for_usage) return;
  if (auto body = inference_.asking_for_usage()) {
    out.body = std::move(*body);
    meter_.emplace(true);
  }
}

http::Response BrokeredCall::refuse(const Refusal& refusal) {
  audit_.failed(refusal.type, refusal.what());
  if (auto report = git_ && refusal.type == "PushNotAllowed" ? git_->refusing_report() : std::nullopt)
    return std::move(*report);
  const bool spent = refusal.type == "BudgetSpent";
  return error_for(target_, request_, spent ? 402 : 403, spent ? "budget_spent" : "refused_by_policy",
                   refusal.what());
}

void BrokeredCall::take_head(const http::Response& head) {
  if (is_encoded(head.headers) && api_.gets_secret())
    failure_ = "its reply is compressed, so it can't be checked for secrets";
  head_ = {head.status, client_headers(api_, head.headers, context_.redactor)};
  audit_.details.update({{"status", head.status}, {"first_byte_ms", audit_.milliseconds()}});
  const std::string type = lower(http::header(head.headers, "content-type"));
  events_ = is_model() && type.starts_with("text/event-stream");
  const auto length = head.headers.contains("transfer-encoding")
                          ? std::nullopt
                          : parse_unsigned(http::header(head.headers, "content-length"));
  // Masking changes a body's length.
  if (length && (request_.method == "HEAD" || !api_.gets_secret())) {
    promised_ = length;
    head_.headers["content-length"] = std::to_string(*length);
  }
  if (head.status == 200 && request_.method == "GET" && is_package_file(target_)) package_hash_.emplace();
  const bool whole =
      !events_ && (head.status >= 300 || request_.method == "HEAD" ||
                   (is_model() ? !inference_.streams() || length : length && length <= kMaxHeldApiReply));
  if (!meter_) meter_.emplace(false);
  if (context_.actions != nullptr && head.status < 300) {
    meter_->on_message = [this, reader = ToolCallReader()](const Json& message) mutable {
      for (const ToolCall& call : reader.read(message)) context_.actions->record_call(call);
    };
  }
  if (!whole && failure_.empty() && head.status != 204) stream_.open(head_.status, head_.headers);
}

bool BrokeredCall::take(const http::Response& head, std::string_view bytes) {
  if (head_.status == 0) take_head(head);
  received_ += bytes.size();
  if (!failure_.empty()) return false;
  if (git_) git_->read_reply(bytes);
  std::string clean = api_.gets_secret() ? context_.redactor.piece(bytes, held_) : std::string(bytes);
  if (package_hash_) package_hash_->add(bytes);
  if (!stream_.is_open()) {
    head_.body += clean;
    if (head_.body.size() <= (is_model() ? kMaxHeldModelReply : kMaxHeldApiReply)) return true;
    stream_.open(head_.status, head_.headers);
    clean = std::exchange(head_.body, {});
  }
  if (events_) clean = meter_->read_events(clean);
  // A client may exit as soon as it has the last event or the last byte, and the run ends with it.
  if ((meter_->ended() || promised_ == received_) && !audit_.finished()) conclude();
  return stream_.write(clean);
}

http::Response BrokeredCall::finish() {
  if (!failure_.empty()) throw Error("use the reply of", api_.remote.parsed().origin(), failure_);
  head_.body += context_.redactor.text(held_);
  if (events_) {
    head_.body = meter_->read_events(head_.body);
    head_.body += meter_->finish_events();
  } else if (is_model()) {
    meter_->read_whole(head_.body);
  }
  if (!audit_.finished()) conclude();
  // git would ask its user for a password, which the broker would not pass on.
  if (git_ && head_.status == 401 && !stream_.is_open()) {
    return error_for(target_, request_, 403, "unauthorized",
                     api_.gets_secret()
                         ? "the server refused the token in " + api_.remote.headers.at(0).variable
                         : "the server asks for a token, and the spec has no token_from_host");
  }
  return std::move(head_);
}

void BrokeredCall::conclude() {
  const bool served = head_.status < 300;
  charge(served, !inference_.runs_in_background() && (!events_ || meter_->is_final()));
  if (package_hash_) audit_.details["sha256"] = package_hash_->hex();
  if (const std::string why = git_ ? git_->conclude(audit_.details, served || head_.status >= 500) : "";
      !why.empty())
    return audit_.failed("UpstreamError", why);
  if (served && events_ && !meter_->error().empty()) return audit_.failed("UpstreamError", meter_->error());
  // Package managers look for files that most packages don't have.
  const bool is_absent = api_.service == Service::kRegistry && (head_.status == 404 || head_.status == 410);
  if (served || is_absent || (!is_model() && head_.status < 400)) return audit_.succeeded();
  audit_.failed("UpstreamError", fmt::format("HTTP {}: {}", head_.status,
                                             is_encoded(head_.headers) ? "" : text_prefix(head_.body, 500)));
}

http::Response BrokeredCall::fail(const Error& error) {
  const std::string why = context_.redactor.text(error.what());
  if (audit_.finished()) return {};
  const bool was_sent = dynamic_cast<const http::Unsent*>(&error) == nullptr;
  charge(was_sent && head_.status < 300, false);
  if (git_) git_->conclude(audit_.details, was_sent);
  audit_.failed(dynamic_cast<const Cancelled*>(&error) != nullptr ? "Cancelled" : "UpstreamUnavailable", why);
  if (stream_.is_open()) throw Error(why);
  return error_for(target_, request_, dynamic_cast<const http::Stalled*>(&error) != nullptr ? 504 : 502,
                   "upstream_unavailable", "the sidecar " + why);
}

void BrokeredCall::charge(bool worked, bool whole) {
  if (!is_model()) audit_.details["response_bytes"] = received_;
  if (request_.next_piece) audit_.details["request_bytes"] = sent_;
  if (!is_model() || !hold_) return;
  const auto reported = meter_ ? meter_->usage() : std::nullopt;
  Meter::Usage usage = reported.value_or(Meter::Usage());
  const bool estimated = worked && !(reported && whole);
  if (estimated) {
    const std::uint64_t seen = (received_ / kBytesPerToken) + 1;
    const auto limit = inference_.max_output();
    if (usage.input == 0) usage.input = inference_.input_guess();
    usage.output = std::max(usage.output, whole ? std::min(seen, limit.value_or(seen))
                                                : limit.value_or(std::max(seen, kUnseenOutput)));
    usage.total = usage.input + usage.output;
  }
  hold_->settle(usage.total);
  audit_.details.update({{"input_tokens", usage.input},
                         {"output_tokens", usage.output},
                         {"total_tokens", usage.total},
                         {"estimated", estimated}});
  if (usage.cache_read > 0) audit_.details["cache_read_tokens"] = usage.cache_read;
  if (usage.cache_write > 0) audit_.details["cache_write_tokens"] = usage.cache_write;
  if (meter_ && !meter_->model().empty()) audit_.details["served_model"] = meter_->model();
}

}  // namespace mcpsidecar::sidecar
