#include "mcpsidecar/spec/client_file.hpp"

#include <fmt/format.h>

#include <nlohmann/json.hpp>

#include "mcpsidecar/base/error.hpp"
#include "mcpsidecar/base/files.hpp"
#include "mcpsidecar/base/text.hpp"
#include "mcpsidecar/spec/document.hpp"

namespace mcpsidecar::spec {
namespace {

// Replaces each comma that only a closing bracket follows with a space. The library passes over comments.
std::string without_trailing_commas(std::string text) {
  size_t comma = std::string::npos;
  for (size_t at = 0; at < text.size(); ++at) {
    const char c = text[at];
    if (const bool is_line = text.compare(at, 2, "//") == 0; is_line || text.compare(at, 2, "/*") == 0) {
      at = std::min(text.find(is_line ? "\n" : "*/", at + 2), text.size()) + (is_line ? 0 : 1);
      continue;
    }
    if (c == '"') {
      for (++at; at < text.size() && text[at] != '"'; ++at) at += text[at] == '\\' ? 1 : 0;
    }
    if ((c == '}' || c == ']') && comma != std::string::npos) text[comma] = ' ';
    if (std::isspace(static_cast<unsigned char>(c)) == 0) comma = c == ',' ? at : std::string::npos;
  }
  return text;
}

Json parse_client_json(std::string_view text, const std::string& file) {
  if (text.starts_with("\xff\xfe") || text.starts_with("\xfe\xff"))
    throw Error("read", file, "the file is UTF-16, and JSON is UTF-8", "save it as UTF-8");
  try {
    return Json::parse(
        without_trailing_commas(std::string(text)),
        [](int depth, auto /*event*/, Json& /*value*/) {
          return depth <= kMaxJsonDepth ? true : throw Error("it is nested too deeply");
        },
        true, true);
  } catch (const Json::parse_error& failure) {
    // The library's own message quotes the text, which may be a secret.
    const std::string_view before = text.substr(0, failure.byte > 0 ? failure.byte - 1 : 0);
    throw Error("read", file, fmt::format("line {} is not valid JSON", std::ranges::count(before, '\n') + 1));
  }
}

// Codex names the host's variables in keys of their own, where other clients write ${NAME}.
Json codex_servers(std::string_view text, const std::string& file) {
  Json servers = member(Node::parse_toml(text, file).to_json(), "mcp_servers");
  if (!servers.is_object() || servers.empty())
    throw Error("import", file, "it has no [mcp_servers.NAME] table");
  const auto reference = [](const Json& name) {
    return fmt::format("${{{}}}", name.is_string() ? name.get<std::string>() : text_member(name, "name"));
  };
  for (Json& server : servers) {
    if (!server.is_object()) continue;
    Json headers = member(server, "http_headers").is_object() ? server["http_headers"] : Json::object();
    for (const auto& [header, variable] : member(server, "env_http_headers").items())
      headers[header] = reference(variable);
    if (server.contains("bearer_token_env_var"))
      headers["Authorization"] = "Bearer " + reference(server["bearer_token_env_var"]);
    Json variables = member(server, "env").is_object() ? server["env"] : Json::object();
    for (const Json& name : member(server, "env_vars"))
      variables[name.is_string() ? name.get<std::string>() : text_member(name, "name")] = reference(name);
    server.update({{"headers", headers}, {"env", variables}});
  }
  return servers;
}

bool is_server(const Json& entry) {
  return std::ranges::any_of(Strings{"command", "url", "serverUrl", "httpUrl"},
                             [&](const std::string& key) { return member(entry, key).is_string(); });
}

}  // namespace

Json client_servers(std::string_view text, const std::string& file) {
  if (lower(file).ends_with(".toml") || text.starts_with("[mcp_servers") || contains(text, "\n[mcp_servers"))
    return codex_servers(text, file);
  Json document = parse_client_json(text, file);
  // Claude Code's ~/.claude.json also has servers for each folder.
  if (Json own = member(member(member(document, "projects"), fs::current_path().string()), "mcpServers");
      own.is_object()) {
    for (const auto& [name, server] : member(document, "mcpServers").items()) own.emplace(name, server);
    document["mcpServers"] = std::move(own);
  }
  for (const Json* servers : {&member(document, "mcpServers"), &member(document, "servers"),
                              &member(member(document, "mcp"), "servers")}) {
    if (servers->is_object() && !servers->empty()) return *servers;
  }
  // A plugin of Claude Code lists its servers with no wrapper.
  if (document.is_object()) document.erase("$schema");
  if (document.is_object() && !document.empty() && std::all_of(document.begin(), document.end(), is_server))
    return document;
  throw Error("import", file, "it has no servers, under \"mcpServers\" or \"servers\" or by themselves");
}

}  // namespace mcpsidecar::spec
