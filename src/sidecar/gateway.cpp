#include "mcpsidecar/sidecar/gateway.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "mcpsidecar/base/log.hpp"
#include "mcpsidecar/mcp/message_text.hpp"
#include "mcpsidecar/mcp/normalize.hpp"
#include "mcpsidecar/sidecar/files.hpp"

namespace mcpsidecar::sidecar {
namespace {

namespace code = mcp::code;
using mcp::RpcError;

// An error of the protocol that is ours, and not an upstream's. `type` is as for a Refusal.
class Rejection : public RpcError {
 public:
  Rejection(std::string error_type, const RpcError& error) : RpcError(error), type(std::move(error_type)) {}
  std::string type;
};

Json intent_of(const std::string& method, const Json& params) {
  if (method == "completion/complete") {
    const Json& about = member(params, "ref");
    return {
        {"type", "completion"},
        {"completion", text_member(about, about.contains("uri") ? "uri" : "name")},
        {"arguments", {{"argument", member(params, "argument")}, {"context", member(params, "context")}}}};
  }
  // tools/call is about a tool, and so on.
  const std::string type = method.substr(0, method.find("s/"));
  const Json& arguments = member(params, "arguments");
  Json intent;
  intent["type"] = type;
  intent[type] = text_member(params, mcp::subject_key(method));
  intent["arguments"] = arguments.is_null() ? Json::object() : arguments;
  return intent;
}

// What the audit log measures and previews of a result: its text, with other content as JSON.
std::string text_of(const Json& result) {
  const Json& parts = member(result, result.contains("content") ? "content" : "contents");
  if (!parts.is_array()) return mcp::message_text(result);
  Strings texts;
  for (const Json& part : parts) {
    const char* key = part.contains("blob") ? "blob" : "text";
    texts.push_back(part.contains(key) ? text_member(part, key) : to_text(part));
  }
  return fmt::format("{}", fmt::join(texts, "\n"));
}

// Whether an upstream's error would mean the same to our client. The others are about our own hop.
bool passes_through(const RpcError& error, const mcp::Caller& caller, bool may_elicit) {
  if (error.code == code::kUrlElicitationRequired)
    return may_elicit && mcp::opens_urls(caller.revision, caller.capabilities);
  if (error.code == code::kMissingCapability) {
    const Json& needed = member(error.data, "requiredCapabilities");
    const auto items = needed.items();
    return caller.revision == mcp::kModern && needed.is_object() &&
           std::any_of(items.begin(), items.end(),
                       [&](const auto& each) { return !caller.capabilities.contains(each.key()); });
  }
  const std::array own_hop{code::kParseError, code::kInvalidRequest, code::kMethodNotFound,
                           code::kHeaderMismatch, code::kUnsupportedVersion};
  return std::ranges::count(own_hop, error.code) == 0;
}

std::string describe_refusal(const RpcError& error) {
  std::string text = fmt::format("The upstream server refused the call ({}): {}", error.code,
                                 text_prefix(error.cause(), 1000));
  if (error.code != code::kUrlElicitationRequired) return text;
  for (const Json& each : member(error.data, "elicitations"))
    text += fmt::format("\nIt asks the user to open {} first: {}", text_member(each, "url"),
                        text_member(each, "message"));
  return text;
}

void check_mirrored(const Json& tool, const Json& arguments, const mcp::Caller& caller) {
  if (caller.mirrored.empty()) return;
  for (const auto& [name, value] : mcp::mirrored_arguments(member(tool, "inputSchema"), arguments)) {
    if (!caller.mirrored.contains(name) || !mcp::header_value_is(caller.mirrored.at(name), value))
      throw Rejection(
          "InvalidRequest",
          {code::kHeaderMismatch, fmt::format("The {} header is missing, or differs from the body", name)});
  }
}

}  // namespace

struct Gateway::Call {
  const std::string& method;
  const Json& params;
  const std::shared_ptr<mcp::Caller>& caller;
  IssuedStates& issued_states;
  AuditedCall audit;
  Deadline started = Clock::now();
  bool may_elicit = false;

  // Only what is recorded or checked goes on: `own`, the client's answers, and a state that this upstream
  // issued for this call.
  Json forward(Upstream& upstream, Json own) {
    audit.details["server"] = upstream.spec.name;
    may_elicit = upstream.spec.grants("elicitation");
    std::erase_if(own.get_ref<Json::object_t&>(), [](const auto& entry) { return entry.second.is_null(); });
    const auto identity = [&] {
      Json repeated = own;
      for (const char* key : {"inputResponses", "requestState"}) repeated.erase(key);
      return Json::array({upstream.spec.name, method, std::move(repeated)});
    };
    for (const char* key : {"inputResponses", "requestState"}) {
      if (caller->revision == mcp::kModern && !member(params, key).is_null()) own[key] = params[key];
    }
    if (own.contains("requestState") && !issued_states.contains(identity(), own["requestState"]))
      throw Rejection("UnknownState",
                      {code::kInvalidParams, "requestState is unknown, or that of another request"});
    const Timeout timeout = timeout_for(upstream, started, caller->cancelled());
    Json result = mcp::normalize_result(method, upstream.call(method, own, caller, timeout), mcp::kModern);
    if (result.contains("requestState")) issued_states.add(identity(), result["requestState"]);
    return result;
  }

  // A tool's failure is a result, so that the model sees it.
  Json fail(std::string_view type, const std::string& why) {
    audit.failed(type, why);
    if (method != "tools/call") throw RpcError(code::kInternalError, why);
    return mcp::text_result(why, true);
  }
};

Gateway::Gateway(spec::Catalogue catalogue, const Setup& setup)
    : catalogue_(std::move(catalogue)),
      recorder_(setup.recorder),
      rules_(catalogue_),
      directory_(catalogue_, setup, hub) {
  for (const auto& tool : catalogue_.tools)
    builtins_.emplace(tool.name,
                      BuiltinTool{tool, spec::Schema(Json::parse(tool.definition).at("inputSchema"))});
}

Json Gateway::capabilities() const {
  Json offered{{"tools", Json::object()}, {"resources", Json::object()}, {"logging", Json::object()}};
  for (const auto& server : catalogue_.servers) {
    if (!server.tools.empty()) offered["tools"]["listChanged"] = true;
    if (!server.prompts.empty()) offered["prompts"]["listChanged"] = true;
    if (!server.resources.empty()) offered["resources"] = {{"listChanged", true}, {"subscribe", true}};
    if (!server.prompts.empty() || !server.resources.empty()) offered["completions"] = Json::object();
  }
  return offered;
}

Json Gateway::list(const mcp::List& list) {
  Json entries = Json::array();
  for (const auto& tool : catalogue_.tools) {
    if (&list == &mcp::kTools) entries.push_back(Json::parse(tool.definition));
  }
  for (const auto& [uri, file] : catalogue_.files) {
    if (&list == &mcp::kResources) entries.push_back(file_entry(uri, file));
  }
  for (Json& entry : directory_.list(list)) {
    if (!catalogue_.files.contains(text_member(entry, "uri"))) entries.push_back(std::move(entry));
  }
  return entries;
}

bool Gateway::is_quick(const std::string& method, const Json& params) const {
  if (method == "resources/read") return catalogue_.files.contains(text_member(params, "uri"));
  const auto found = builtins_.find(text_member(params, "name"));
  return method == "tools/call" && found != builtins_.end() && found->second.tool.server.empty();
}

Json Gateway::perform(const std::string& method, const Json& params,
                      const std::shared_ptr<mcp::Caller>& caller) {
  Json intent = intent_of(method, params);
  // A server that is granted one of these inputs is sent what the client says about it.
  if (caller->revision == mcp::kModern) {
    for (const char* name : {"sampling", "elicitation", "roots"}) {
      if (const Json& offered = member(caller->capabilities, name); !offered.empty())
        intent["client_capabilities"][name] = offered;
    }
  }
  Call call{method, params, caller, issued_states_, {recorder_, record::kMcpCall, std::move(intent)}};
  Json result;
  try {
    result = route(call);
  } catch (const Refusal& refusal) {
    return call.fail(refusal.type, refusal.what());
  } catch (const Rejection& rejection) {
    call.audit.failed(rejection.type, rejection.what());
    throw;
  } catch (const mcp::NotGranted& refusal) {
    return call.fail("NotGranted", refusal.what());
  } catch (const RpcError& error) {
    const std::string why = describe_refusal(error);
    if (!builtins_.empty() || !passes_through(error, *caller, call.may_elicit))
      return call.fail("UpstreamError", why);
    call.audit.failed("UpstreamError", why);
    throw;
  } catch (const Cancelled&) {
    return call.fail("Cancelled", "The client cancelled the call");
  } catch (const std::exception& error) {
    const std::string cause = error.what();
    return call.fail("UpstreamUnavailable",
                     (cause.starts_with("cannot ") ? "The sidecar " : "The server is unavailable: ") + cause);
  }
  if (member(result, "resultType") == "input_required") call.audit.details["input_required"] = true;
  member(result, "isError") == true ? call.audit.failed("ToolError", text_of(result))
                                    : call.audit.succeeded(text_of(result));
  return result;
}

Json Gateway::route(Call& call) {
  const std::string subject = text_member(call.params, call.method == "resources/read" ? "uri" : "name");
  if (call.method == "completion/complete") return complete(call);
  if (call.method == "tools/call") {
    const auto builtin = builtins_.find(subject);
    return builtin != builtins_.end() ? call_builtin(call, builtin->second) : call_tool(call);
  }
  if (call.method == "prompts/get") {
    const Directory::Target prompt = find(call, mcp::kPrompts, subject);
    return call.forward(*prompt.upstream,
                        {{"name", prompt.name}, {"arguments", member(call.params, "arguments")}});
  }
  if (const auto file = catalogue_.files.find(subject); file != catalogue_.files.end())
    return {{"contents", Json::array({file_contents(subject, file->second)})}};
  return call.forward(find_resource(mcp::kResources, subject), {{"uri", subject}});
}

Directory::Target Gateway::find(Call& call, const mcp::List& list, const std::string& name) {
  const std::stop_token stop = call.caller->cancelled();
  auto target = directory_.find(list, name, call.started, stop);
  // After a new handshake, the server may have other definitions.
  if (target && target->upstream->adapt_to(*call.caller, timeout_for(*target->upstream, call.started, stop)))
    target = directory_.find(list, name, call.started, stop);
  if (target) return std::move(*target);
  const bool tool = &list == &mcp::kTools;
  throw Rejection(tool ? "UnknownTool" : "UnknownPrompt",
                  {code::kInvalidParams,
                   fmt::format("Unknown {}: {}", tool ? "tool" : "prompt", text_prefix(name, 128))});
}

Upstream& Gateway::find_resource(const mcp::List& list, const std::string& uri) {
  if (Upstream* upstream = directory_.find_resource(list, uri)) return *upstream;
  throw Rejection("UnknownResource", {code::kResourceNotFound, "Resource not found", {{"uri", uri}}});
}

Json Gateway::call_builtin(Call& call, const BuiltinTool& builtin) {
  const Json& given = member(call.params, "arguments");
  Json arguments = given.is_null() ? Json::object() : given;
  if (const auto violation = builtin.arguments.violation(arguments))
    throw Refusal("InvalidArguments",
                  fmt::format("Invalid arguments for {}: {}", builtin.tool.name, *violation));
  if (builtin.tool.server.empty()) return mcp::text_result(builtin.tool.constant);
  // Models write null for an optional argument that they leave out.
  std::erase_if(arguments.get_ref<Json::object_t&>(),
                [](const auto& entry) { return entry.second.is_null(); });
  return call.forward(directory_.named(builtin.tool.server),
                      {{"name", builtin.tool.name}, {"arguments", arguments}});
}

Json Gateway::call_tool(Call& call) {
  const std::string name = text_member(call.params, "name");
  const Json& arguments = member(call.params, "arguments");
  const Directory::Target tool = find(call, mcp::kTools, name);
  const std::string& server = tool.upstream->spec.name;
  call.audit.details["server"] = server;
  if (tool.definition.is_null())
    throw Refusal("Withheld", fmt::format("The tool {} is withheld, because its definition is not the one "
                                          "that was approved. Go on without it.",
                                          name));
  check_mirrored(tool.definition, arguments, *call.caller);
  rules_.admit(server, tool.name, call.params);
  Json result = call.forward(
      *tool.upstream, {{"name", tool.name}, {"arguments", arguments.is_null() ? Json::object() : arguments}});
  if (member(result, "resultType") == "input_required")
    rules_.expect_continuation(server, tool.name, call.params, result);
  return result;
}

Json Gateway::complete(Call& call) {
  const Json& given = member(call.params, "ref");
  Json about{{"type", member(given, "type")}};
  Upstream* upstream = nullptr;
  if (about["type"] == "ref/prompt") {
    const Directory::Target prompt = find(call, mcp::kPrompts, text_member(given, "name"));
    upstream = prompt.upstream;
    about["name"] = prompt.name;
  } else if (about["type"] == "ref/resource") {
    upstream = &find_resource(mcp::kTemplates, about["uri"] = text_member(given, "uri"));
  } else {
    throw Rejection("InvalidRequest",
                    {code::kInvalidParams, "params.ref must name a prompt or a resource template"});
  }
  try {
    return call.forward(*upstream, {{"ref", about},
                                    {"argument", member(call.params, "argument")},
                                    {"context", member(call.params, "context")}});
  } catch (const RpcError& error) {
    // We offer completion for all servers alike.
    if (error.code != code::kMethodNotFound) throw;
    return {{"completion", {{"values", Json::array()}}}};
  }
}

mcp::Subscription Gateway::subscribe(const std::string& uri, std::string_view revision) {
  AuditedCall audit(recorder_, record::kMcpCall,
                    {{"type", "subscription"}, {"subscription", uri}, {"arguments", Json::object()}});
  // A local file is read once, at the start, so it never changes.
  mcp::Subscription subscription;
  try {
    if (!catalogue_.files.contains(uri)) {
      Upstream& upstream = find_resource(mcp::kResources, uri);
      audit.details["server"] = upstream.spec.name;
      subscription = upstream.subscribe(uri, revision, Timeout::of(upstream.spec.timeout));
    }
  } catch (const Rejection& rejection) {
    audit.failed(rejection.type, rejection.what());
    throw;
  } catch (const Error& error) {
    audit.failed(dynamic_cast<const RpcError*>(&error) != nullptr ? "UpstreamError" : "UpstreamUnavailable",
                 error.what());
    throw;
  }
  audit.succeeded("");
  return subscription;
}

void Gateway::on_rejected(const std::string& method, const Json& params, const std::string& why) {
  record_invalid_request(recorder_, record::kMcpCall, intent_of(method, params), why);
}

void Gateway::unreadable(const std::string& why) {
  record_invalid_request(recorder_, record::kMcpCall,
                         {{"type", "request"}, {"request", "unreadable"}, {"arguments", Json::object()}},
                         why);
}

}  // namespace mcpsidecar::sidecar
