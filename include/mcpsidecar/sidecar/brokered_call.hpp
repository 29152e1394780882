#pragma once

#include "mcpsidecar/base/redactor.hpp"
#include "mcpsidecar/crypto/hash.hpp"
#include "mcpsidecar/http/stream.hpp"
#include "mcpsidecar/sidecar/action_log.hpp"
#include "mcpsidecar/sidecar/audit.hpp"
#include "mcpsidecar/sidecar/budget.hpp"
#include "mcpsidecar/sidecar/git_call.hpp"
#include "mcpsidecar/sidecar/inference.hpp"
#include "mcpsidecar/sidecar/meter.hpp"
#include "mcpsidecar/sidecar/replay_client.hpp"
#include "mcpsidecar/sidecar/rules.hpp"
#include "mcpsidecar/sidecar/target.hpp"

namespace mcpsidecar::sidecar {

// What all calls to one API share.
struct CallContext {
  const spec::ModelRules& model_rules;
  const Environment& secrets;
  const Redactor& redactor;
  const Recorder& recorder;
  ReplayClient& replay;
  http::Client& client;
  Budget& budget;
  // Null unless this is a model API, and its tool calls are recorded.
  ActionLog* actions;
};

const record::CallKind& call_kind(const spec::Api& api);
// The fields of an intent record that say what was asked for.
Json target_fields(const Target& target, const http::Request& request);
// An error of the broker's own, in the form that the client shows to its user.
http::Response error_for(const Target& target, const http::Request& request, int status,
                         std::string_view type, std::string_view message);

// One request through the broker, from its intent record to the last byte of its reply.
class BrokeredCall {
 public:
  // `body` is that of a request which was read whole, and for a model is decoded.
  BrokeredCall(const CallContext& context, const Target& target, const http::Request& request,
               std::string_view body, http::Stream& stream);

  http::Response perform();

 private:
  [[nodiscard]] bool is_model() const { return api_.service == spec::Service::kModel; }
  [[nodiscard]] Json intent() const;
  [[nodiscard]] std::string route_refusal() const;
  http::Request admit();
  void attach_body(http::Request& out);
  void check_inference(http::Request& out);
  http::Response refuse(const Refusal& refusal);
  void take_head(const http::Response& head);
  bool take(const http::Response& head, std::string_view bytes);
  http::Response finish();
  void conclude();
  http::Response fail(const Error& error);
  // `worked`: the provider may have done the work. `whole`: its figures, if it gave any, cover all of that.
  void charge(bool worked, bool whole);

  const CallContext& context_;
  const Target& target_;
  const spec::Api& api_;
  const http::Request& request_;
  const std::string_view body_;
  http::Stream& stream_;
  Inference inference_;
  std::optional<GitCall> git_;
  AuditedCall audit_;
  std::optional<Budget::Hold> hold_;
  std::optional<Meter> meter_;
  std::optional<Sha256> package_hash_;

  // The upstream's response. Its body holds the bytes received but not yet forwarded.
  http::Response head_{.status = 0};
  // Set if the client is told the body's length, and so knows its end before the broker closes it.
  std::optional<Bytes> promised_;
  bool events_ = false;
  std::string held_;
  Bytes sent_ = 0;
  Bytes received_ = 0;
  std::string failure_;
};

}  // namespace mcpsidecar::sidecar
