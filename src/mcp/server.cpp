#include "mcpsidecar/mcp/server.hpp"

#include <fmt/format.h>

#include "mcpsidecar/base/text.hpp"

namespace mcpsidecar::mcp {
namespace {

constexpr size_t kMaxBatch = 64;

// The member of `params` that says what a method acts on; null for the methods that have none.
const char* subject_key(std::string_view method) {
  if (method == "tools/call" || method == "prompts/get") return "name";
  return method == "resources/read" ? "uri" : nullptr;
}

bool is_call(std::string_view method) { return method == "tools/call" || method == "resources/read"; }

Json supported_revisions() {
  Json revisions = kHandshakeRevisions;
  revisions.insert(revisions.begin(), kModern);
  return revisions;
}

RpcError unsupported(const std::string& revision) {
  return {code::kUnsupportedVersion,
          "Unsupported protocol version",
          {{"supported", supported_revisions()}, {"requested", revision}}};
}

class Exchange {
 public:
  Exchange(Service& service, const Json& message, const Envelope& envelope)
      : service_(service),
        message_(message),
        envelope_(envelope),
        method_(text_member(message, "method")),
        params_(member(message, "params")),
        meta_(member(params_, "_meta")),
        header_revision_(envelope.headers != nullptr ? http::header(*envelope.headers, "mcp-protocol-version")
                                                     : ""),
        // A bare _meta proves nothing: the handshake revisions put progress tokens there.
        modern_(meta_.contains(meta::kProtocolVersion) ||
                (!header_revision_.empty() && !is_handshake_revision(header_revision_))) {}

  Reply answer() {
    const Json& given_id = member(message_, "id");
    const Json id = given_id.is_string() || given_id.is_number_integer() ? given_id : Json();
    const bool is_response = method_.empty() && (message_.contains("result") || message_.contains("error"));
    if (member(message_, "jsonrpc") == "2.0" &&
        (is_response || (!method_.empty() && !message_.contains("id")))) {
      if (is_call(method_)) turn_away("a call needs an id");
      return {202};
    }
    try {
      check(id);
    } catch (const RpcError& error) {
      if (is_call(method_)) turn_away(error.what());
      return failure(id, error);
    }
    try {
      return {200, result_message(id, modern_ ? as_modern(perform()) : perform())};
    } catch (RpcError& error) {
      if (modern_ && error.code == code::kResourceNotFound) error.code = code::kInvalidParams;
      return failure(id, error);
    } catch (const std::exception& error) {
      return failure(id, RpcError(code::kInternalError, error.what()));
    }
  }

 private:
  void turn_away(const std::string& why) { service_.turned_away(method_, params_, why); }

  // A handshake client would read 404 as the end of its session.
  [[nodiscard]] Reply failure(const Json& id, const RpcError& error) const {
    int status = modern_ || error.code == code::kInvalidRequest ? 400 : 200;
    if (modern_ && error.code == code::kMethodNotFound) status = 404;
    if (error.code == code::kInternalError) status = 200;
    return {status, error_message(id, error)};
  }

  void check(const Json& id) const {
    if (member(message_, "jsonrpc") != "2.0" || id.is_null() || method_.empty()) {
      throw RpcError(code::kInvalidRequest,
                     R"(A request needs "jsonrpc": "2.0", a method, and a string or integer id)");
    }
    if (!params_.is_null() && !params_.is_object())
      throw RpcError(code::kInvalidParams, "params must be an object");
    if (modern_) check_modern();
    if (is_call(method_) && !member(params_, subject_key(method_)).is_string()) {
      throw RpcError(code::kInvalidParams, fmt::format("params.{} must be a string", subject_key(method_)));
    }
    const Json& arguments = member(params_, "arguments");
    if (!arguments.is_null() && !arguments.is_object())
      throw RpcError(code::kInvalidParams, "params.arguments must be an object");
    if (!member(params_, "cursor").is_null())
      throw RpcError(code::kInvalidParams, "Unknown cursor: every list is one page");
  }

  void check_modern() const {
    const std::string revision = text_member(meta_, meta::kProtocolVersion);
    if (revision.empty() && !header_revision_.empty() && header_revision_ != kModern)
      throw unsupported(header_revision_);
    if (revision.empty() || !member(meta_, meta::kClientCapabilities).is_object()) {
      throw RpcError(code::kInvalidParams, fmt::format("params._meta needs {} and {}", meta::kProtocolVersion,
                                                       meta::kClientCapabilities));
    }
    require_header("MCP-Protocol-Version", revision);
    if (revision != kModern) throw unsupported(revision);
    require_header("Mcp-Method", method_);
    if (const char* key = subject_key(method_)) require_header("Mcp-Name", text_member(params_, key));
  }

  void require_header(const std::string& name, const std::string& expected) const {
    if (envelope_.headers == nullptr ||
        header_value_is(http::header(*envelope_.headers, lower(name)), expected))
      return;
    throw RpcError(code::kHeaderMismatch,
                   fmt::format("The {} header is missing, or differs from the body", name));
  }

  [[nodiscard]] std::string revision() const {
    if (modern_) return std::string(kModern);
    return header_revision_.empty() ? envelope_.revision : header_revision_;
  }

  Json perform() {
    const Json capabilities{{"tools", Json::object()}, {"resources", Json::object()}};
    if (modern_ && method_ == "server/discover")
      return {{"supportedVersions", supported_revisions()}, {"capabilities", capabilities}};
    if (!modern_ && method_ == "initialize") {
      const std::string offered = text_member(params_, "protocolVersion");
      return {{"protocolVersion", is_handshake_revision(offered) ? offered : kHandshakeRevisions[0]},
              {"capabilities", capabilities},
              {"serverInfo", implementation_info(service_.name())}};
    }
    if (!modern_ && method_ == "ping") return Json::object();
    if (method_ == "tools/list") return {{"tools", service_.tools()}};
    if (method_ == "resources/list") return {{"resources", service_.resources()}};
    if (method_ == "resources/templates/list") return {{"resourceTemplates", Json::array()}};
    if (method_ == "prompts/list") return {{"prompts", Json::array()}};
    if (method_ == "resources/read")
      return {{"contents", service_.read_resource(text_member(params_, "uri"))}};
    if (method_ == "tools/call") {
      const Json& arguments = member(params_, "arguments");
      return conform_tool_result(
          service_.call_tool(text_member(params_, "name"), arguments.is_null() ? Json::object() : arguments),
          revision());
    }
    throw RpcError(code::kMethodNotFound, fmt::format("Method not found: {}", text_prefix(method_, 100)));
  }

  [[nodiscard]] Json as_modern(Json result) const {
    result["resultType"] = "complete";
    result["_meta"][meta::kServerInfo] = implementation_info(service_.name());
    // A cached read would be missing from the audit log.
    if (method_ != "tools/call") result.update({{"ttlMs", 0}, {"cacheScope", "private"}});
    return result;
  }

  Service& service_;
  const Json& message_;
  const Envelope& envelope_;
  std::string method_;
  const Json& params_;
  const Json& meta_;
  std::string header_revision_;
  bool modern_;
};

Reply dispatch_batch(Service& service, const Json& batch, const Envelope& envelope) {
  const std::string named =
      envelope.headers != nullptr ? http::header(*envelope.headers, "mcp-protocol-version") : "";
  if ((named.empty() ? envelope.revision : named) != kAssumedRevision || batch.empty() ||
      batch.size() > kMaxBatch) {
    const RpcError refusal(
        code::kInvalidRequest,
        fmt::format("Only revision {} has batches, of 1 to {} messages", kAssumedRevision, kMaxBatch));
    for (size_t i = 0; i < std::min(batch.size(), kMaxBatch); ++i) {
      const std::string method = text_member(batch[i], "method");
      if (is_call(method)) service.turned_away(method, member(batch[i], "params"), refusal.what());
    }
    return {400, error_message(nullptr, refusal)};
  }
  Json replies = Json::array();
  for (const Json& message : batch) {
    if (Reply reply = Exchange(service, message, envelope).answer(); reply.message)
      replies.push_back(std::move(*reply.message));
  }
  return replies.empty() ? Reply{202} : Reply{200, std::make_optional(std::move(replies))};
}

}  // namespace

Reply dispatch(Service& service, std::string_view text, const Envelope& envelope) {
  const auto message = parse_json(text);
  if (!message) {
    return {400, error_message(
                     nullptr, RpcError(code::kParseError,
                                       fmt::format("Not JSON, or nested more than {} deep", kMaxJsonDepth)))};
  }
  return message->is_array() ? dispatch_batch(service, *message, envelope)
                             : Exchange(service, *message, envelope).answer();
}

}  // namespace mcpsidecar::mcp
