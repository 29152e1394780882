#include "mcpsidecar/gateway/gateway.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "mcpsidecar/base/log.hpp"
#include "mcpsidecar/base/text.hpp"

namespace mcpsidecar::gateway {
namespace {

// What the audit log measures and previews of a result: its text, with other content as JSON.
std::string text_of(const Json& result) {
  Strings parts;
  const Json conformed = mcp::conform_tool_result(result, mcp::kModern);
  for (const Json& block : conformed["content"])
    parts.push_back(block["type"] == "text" ? text_member(block, "text") : to_text(block));
  return fmt::format("{}", fmt::join(parts, "\n"));
}

bool is_text(const std::string& content) {
  return content.find('\0') == std::string::npos && parse_json(to_text(content)) == content;
}

std::string media_type(const std::string& path, const std::string& content) {
  static const std::map<std::string, std::string> kTypes{{".md", "text/markdown"},
                                                         {".json", "application/json"},
                                                         {".html", "text/html"},
                                                         {".csv", "text/csv"},
                                                         {".png", "image/png"}};
  const auto known = kTypes.find(lower(fs::path(path).extension().string()));
  if (known != kTypes.end()) return known->second;
  return is_text(content) ? "text/plain" : "application/octet-stream";
}

}  // namespace

Gateway::Gateway(const policy::Catalogue& catalogue, const std::string& ca_bundle_pem, Recorder recorder)
    : recorder_(std::move(recorder)) {
  for (const auto& upstream : catalogue.upstreams) {
    const Url url = Url::parse(upstream.url).value_or(Url{});
    upstreams_.try_emplace(upstream.name, url,
                           http::ClientOptions{http::proxy_from_environment(url), ca_bundle_pem});
  }
  for (const auto& tool : catalogue.tools) {
    definitions_.push_back(Json::parse(tool.definition));
    tools_.emplace(tool.name,
                   Tool{Schema(definitions_.back().at("inputSchema")),
                        tool.upstream.empty() ? nullptr : &upstreams_.at(tool.upstream), tool.constant});
  }
  for (const auto& [path, content] : catalogue.resources)
    resources_[policy::resource_uri(path)] = {path, content};
}

Json Gateway::resources() {
  Json list = Json::array();
  for (const auto& [uri, resource] : resources_) {
    list.push_back(
        {{"uri", uri}, {"name", resource.path}, {"mimeType", media_type(resource.path, resource.content)}});
  }
  return list;
}

Json Gateway::call_tool(const std::string& name, const Json& arguments) {
  const AuditedCall call(recorder_, "tool", name, arguments);
  const auto found = tools_.find(name);
  if (found == tools_.end()) {
    const std::string why = fmt::format("Unknown tool: {}", text_prefix(name, 128));
    call.failed("UnknownTool", why);
    throw mcp::RpcError(mcp::code::kInvalidParams, why);
  }
  // From here on a failure is a result, so that the model sees it.
  const auto fail = [&](std::string_view type, const std::string& why) {
    call.failed(type, why);
    return mcp::text_result(why, true);
  };
  const Tool& tool = found->second;
  if (const auto objection = tool.arguments.objection(arguments)) {
    return fail("InvalidArguments", fmt::format("Invalid arguments for {}: {}", name, *objection));
  }

  // Models write null for an optional argument that they leave out.
  Json given = Json::object();
  for (const auto& [key, value] : arguments.items()) {
    if (!value.is_null()) given[key] = value;
  }
  Json result;
  try {
    result =
        tool.upstream != nullptr ? tool.upstream->call_tool(name, given) : mcp::text_result(tool.constant);
  } catch (const mcp::RpcError& error) {
    return fail("UpstreamError", fmt::format("The upstream server refused the call ({}): {}", error.code,
                                             text_prefix(error.cause(), 1000)));
  } catch (const std::exception& error) {
    return fail("UpstreamUnavailable", fmt::format("The sidecar {}", error.what()));
  }
  member(result, "isError") == true ? call.failed("ToolError", text_of(result))
                                    : call.succeeded(text_of(result));
  return result;
}

Json Gateway::read_resource(const std::string& uri) {
  const AuditedCall call(recorder_, "resource", uri, Json::object());
  const auto found = resources_.find(uri);
  if (found == resources_.end()) {
    call.failed("UnknownResource", "Resource not found");
    throw mcp::RpcError(mcp::code::kResourceNotFound, "Resource not found", {{"uri", uri}});
  }
  const auto& [path, content] = found->second;
  const bool text = is_text(content);
  const std::string body = text ? content : base64_encode(content);
  call.succeeded(body);
  return Json::array(
      {{{"uri", uri}, {"mimeType", media_type(path, content)}, {text ? "text" : "blob", body}}});
}

void Gateway::turned_away(const std::string& method, const Json& params, const std::string& why) {
  const bool tool = method == "tools/call";
  const Json& arguments = member(params, "arguments");
  try {
    AuditedCall(recorder_, tool ? "tool" : "resource", text_member(params, tool ? "name" : "uri"),
                arguments.is_null() ? Json::object() : arguments)
        .failed("InvalidRequest", why);
  } catch (const mcp::RpcError& unrecorded) {
    log::debug("{}", unrecorded.what());  // The request is refused either way.
  }
}

}  // namespace mcpsidecar::gateway
