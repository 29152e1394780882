#include "mcpsidecar/spec/keys.hpp"

#include <algorithm>

#include <nlohmann/json.hpp>

#include "mcpsidecar/spec/capabilities.hpp"
#include "mcpsidecar/spec/debian.hpp"
#include "mcpsidecar/spec/layers.hpp"
#include "mcpsidecar/spec/registries.hpp"
#include "mcpsidecar/spec/toolchains.hpp"

namespace mcpsidecar::spec {
namespace {

enum Type : std::uint8_t {
  kText,
  kTexts,
  kFlag,
  kCount,
  kNumber,
  kSize,
  kTime,
  kTextMap,
  kSchema,
  kTable,
  kTables
};

struct Key {
  std::string_view table;
  std::string_view name;
  Type type;
  std::string_view meaning;
  bool required = false;
};

constexpr std::string_view kServer = "mcp.servers";
constexpr std::string_view kRule = "mcp.servers.rules.TOOL";

constexpr auto kOwnKeys = std::to_array<Key>({
    {"", "schema_version", kCount, "Always 1"},
    {"", "capabilities", kTexts, "What is installed and granted"},
    {"", "allowed_domains", kTexts, "Hosts that may be reached. A leading dot covers subdomains"},
    {"", "denied_domains", kTexts, "Hosts that are refused, whatever grants them"},
    {"", "allowed_ip_addresses", kTexts, "Addresses and CIDR ranges that may be reached"},
    {"", "environment_variables", kTables, "Variables for the workload"},
    {"", "profile", kText, "development allows processes, listening, and running what was written"},
    {"", "waived_layers", kTexts, "Containment layers that may be missing"},
    {"", "squid_proxy", kTable, "Another place for the three network lists"},
    {"", "agent", kTable, "A coding agent, installed and configured as the workload"},
    {"", "workload", kTable, "What runs"},
    {"", "image", kTable, "What it runs in"},
    {"", "limits", kTable, "What it may use"},
    {"", "workspace", kTable, "A folder of which it edits a copy"},
    {"", "caches", kTables, "Folders that are kept between this project's runs"},
    {"", "mounts", kTables, "Files and folders of the host, as they are"},
    {"", "host_services", kTables, "TCP ports of the host"},
    {"", "sidecar", kTable, "The built-in MCP catalogue"},
    {"", "mcp", kTable, "Your own MCP servers and resources"},
    {"", "model", kTable, "The model's provider, and budgets"},
    {"", "credentials", kTables, "HTTP APIs whose secrets the sidecar adds"},
    {"", "git_remotes", kTables, "Repositories that may be cloned, and pushed to"},
    {"", "registries", kTexts, "Package registries, for downloads only"},
    {"", "code_execution", kTable, "Limits for the capability of that name"},
    {"environment_variables", "name", kText, "The variable", true},
    {"environment_variables", "value", kText, "Its value, which is recorded"},
    {"environment_variables", "from_host", kFlag, "Take the host's value"},
    {"environment_variables", "secret", kFlag, "With false, the host's value is not masked in the record"},
    {"agent", "name", kText, "claude, codex, aider, a preset of your own, or the path of one"},
    {"agent", "auth", kText, "api_key, which the broker holds, or login, which the sandbox holds"},
    {"agent", "version", kText, "The version of its package"},
    {"agent", "bring", kTexts, "Your own instruction and settings files for it, such as CLAUDE.md"},
    {"workload", "setup", kTexts, "Shell commands that run in the sandbox before the command"},
    {"workload", "command", kTexts, "The program and its arguments. No shell reads it"},
    {"workload", "source", kText, "A folder, copied read-only to /sandbox-source/src"},
    {"image", "base", kText, "Any image, in place of Debian with Python"},
    {"image", "dockerfile", kText, "A Dockerfile that builds the base"},
    {"image", "context", kText, "The folder that it copies from. Default: its own"},
    {"image", "toolchains", kTexts, "Compilers and package managers, by language"},
    {"image", "debian", kCount, "Debian's release: 12, the default, or 13"},
    {"image", "apt", kTexts, "Debian packages"},
    {"image", "pip", kTexts, "Python packages"},
    {"image", "npm", kTexts, "npm packages"},
    {"image", "requirements", kText, "A pip requirements file"},
    {"image", "paths", kTexts, "More folders of the image that may be read and run"},
    {"image", "remove_tools", kFlag, "Remove installers, su, ssh, curl and the like"},
    {"limits", "memory", kSize, "Of all processes together"},
    {"limits", "cpus", kNumber, "CPUs"},
    {"limits", "pids", kCount, "Processes and threads"},
    {"limits", "timeout", kTime, "From the command's start, or \"none\""},
    {"limits", "disk", kSize, "/sandbox-work"},
    {"limits", "output", kSize, "/sandbox-output"},
    {"limits", "tmp", kSize, "/tmp, and /var/tmp where there is one"},
    {"limits", "home", kSize, "The home folder"},
    {"limits", "shared_memory", kSize, "/dev/shm"},
    {"limits", "source", kSize, "The copy of the source"},
    {"limits", "logs", kSize, "stdout, stderr and the journal together"},
    {"limits", "open_files", kCount, "For each process"},
    {"limits", "file_size", kSize, "Of any one file"},
    {"workspace", "path", kText, "The folder. Default: the spec's"},
    {"workspace", "include", kTexts, "What goes in although Git ignores it, as .gitignore patterns"},
    {"workspace", "exclude", kTexts, "What stays out, as .gitignore patterns"},
    {"workspace", "git_credentials", kFlag, "Bring the credentials in the repository's git config"},
    {"caches", "name", kText, "Names it within this project", true},
    {"caches", "path", kText,
     "A folder in the sandbox: \"~/.cache/pip\", or \"node_modules\" in the work folder", true},
    {"mounts", "source", kText, "On the host", true},
    {"mounts", "target", kText, "In the sandbox", true},
    {"mounts", "read_only", kFlag, "Default: true"},
    {"host_services", "port", kCount, "On the host's loopback", true},
    {"host_services", "sandbox_port", kCount, "On the sandbox's loopback. Default: the same"},
    {"host_services", "name", kText, "A host name for it in the sandbox, beside localhost"},
    {"sidecar", "resources", kText, "A folder of files to serve as resources"},
    {"model", "api", kText, "The API that base_url speaks: openai or anthropic"},
    {"model", "base_url", kText, "A compatible provider"},
    {"model", "key_from_host", kText, "The host's variable with the key, or false for no key"},
    {"model", "headers", kTextMap, "Sent as written"},
    {"model", "headers_from_host", kTextMap, "As \"Bearer ${VARIABLE}\", or the variable's name"},
    {"model", "broker", kFlag, "false gives the workload the real key"},
    {"model", "max_total_tokens", kCount, "For the whole run"},
    {"model", "max_requests", kCount, "For the whole run"},
    {"model", "allowed_models", kTexts, "Names or patterns"},
    {"model", "provider_tools", kTexts, "Tools that may run at the provider"},
    {"model", "url_inputs", kFlag, "Whether the provider may fetch inputs by URL"},
    {"model", "extra_routes", kTexts, "As \"POST /moderations\""},
    {"model", "idle_timeout", kTime, "How long a reply may be silent"},
    {"model", "ask_for_usage", kFlag, "Ask for token counts in streamed chat completions"},
    {"model", "record_actions", kFlag,
     "Record the model's tool calls and their results. Default: only with [agent]"},
    {"credentials", "name", kText, "Names its route and variable", true},
    {"credentials", "base_url", kText, "The API", true},
    {"credentials", "intercept", kFlag, "Whether the real URL works, under the same rules"},
    {"credentials", "headers", kTextMap, "Sent as written"},
    {"credentials", "headers_from_host", kTextMap, "As \"Bearer ${VARIABLE}\", or the variable's name"},
    {"credentials", "methods", kTexts, "HTTP methods"},
    {"credentials", "paths", kTexts, "Patterns for what follows the base URL"},
    {"credentials", "url_variable", kText, "The workload's variable that gets the sidecar's URL for it"},
    {"credentials", "max_requests", kCount, "For the whole run"},
    {"credentials", "idle_timeout", kTime, "How long a reply may be silent"},
    {"git_remotes", "url", kText, "The repository's https:// URL", true},
    {"git_remotes", "token_from_host", kText, "The host's variable with the token"},
    {"git_remotes", "user", kText, "The user name that goes with the token. Default: x-access-token"},
    {"git_remotes", "push", kTexts, "Branches that may be pushed: names or patterns"},
    {"git_remotes", "push_tags", kTexts, "Tags that may be pushed: names or patterns"},
    {"git_remotes", "delete", kFlag, "Whether those branches and tags may be deleted"},
    {"git_remotes", "other_urls", kTexts, "More remote URLs that git replaces with this one"},
    {"git_remotes", "idle_timeout", kTime, "How long a reply may be silent"},
    {"code_execution", "images", kTexts, "Templates and images"},
    {"code_execution", "max_sessions", kCount, "At once"},
    {"code_execution", "memory", kSize, "For each session"},
    {"code_execution", "disk", kSize, "For each session"},
    {"code_execution", "timeout", kTime, "For each command"},
    {"mcp", "servers", kTables, "Upstream servers"},
    {"mcp", "resources", kTables, "Local files to serve"},
    {"mcp.resources", "path", kText, "A file or a folder", true},
    {"mcp.resources", "uri", kText, "Its URI, or a folder's prefix"},
    {"mcp.resources", "description", kText, "For the client"},
    {kServer, "name", kText, "Names it in the record", true},
    {kServer, "url", kText, "For a server over streamable HTTP"},
    {kServer, "headers", kTextMap, "Sent as written"},
    {kServer, "headers_from_host", kTextMap, "As \"Bearer ${VARIABLE}\", or the variable's name"},
    {kServer, "command", kTexts, "For a stdio server, which gets a sandbox of its own"},
    {kServer, "tools", kTexts, "Names or patterns to expose", true},
    {kServer, "prompts", kTexts, "Names or patterns to expose"},
    {kServer, "resources", kTexts, "URIs or patterns to expose"},
    {kServer, "prefix", kText, "Put before its names"},
    {kServer, "rules", kTable, "By tool"},
    {kServer, "timeout", kTime, "For each call"},
    {kServer, "protocol", kText, "modern or handshake. Default: it is asked"},
    {kServer, "sampling", kFlag, "It may ask the client's model"},
    {kServer, "elicitation", kFlag, "It may ask the client's user"},
    {kServer, "roots", kFlag, "It may ask for the client's roots"},
    {kServer, "source", kText, "A folder, copied read-only into its sandbox"},
    {kServer, "image", kTable, "What it runs in"},
    {kServer, "limits", kTable, "What it may use"},
    {kServer, "profile", kText, "As for the workload"},
    {kServer, "env", kTextMap, "Variables with their values"},
    {kServer, "env_from_host", kTexts, "Variables of the host"},
    {kServer, "mounts", kTables, "Files and folders of the host"},
    {kServer, "allowed_domains", kTexts, "Hosts that it may reach"},
    {kServer, "allowed_ip_addresses", kTexts, "Addresses that it may reach"},
    {kRule, "arguments", kSchema, "A JSON Schema that the arguments must fit"},
    {kRule, "max_calls", kCount, "For the whole run"},
});

// With the tables that borrow another's keys.
const std::vector<Key>& all_keys() {
  static const std::vector<Key> kKeys = [] {
    std::vector<Key> keys(kOwnKeys.begin(), kOwnKeys.end());
    for (const Key& key : kOwnKeys) {
      const auto lend = [&](std::string_view table) { keys.emplace_back(key).table = table; };
      if (key.table.empty() && (key.name.starts_with("allowed_") || key.name.starts_with("denied_")))
        lend("squid_proxy");
      if (key.table == "image") lend("mcp.servers.image");
      if (key.table == "mounts") lend("mcp.servers.mounts");
      if (key.table == "limits" && key.name != "timeout" && key.name != "output" && key.name != "logs")
        lend("mcp.servers.limits");
    }
    return keys;
  }();
  return kKeys;
}

std::string dotted(const Key& key) {
  return std::string(key.table).append(key.table.empty() ? "" : ".").append(key.name);
}

Json table_schema(std::string_view table);

Json value_schema(const Key& key) {
  Json text{{"type", "string"}};
  if (key.name == "profile") text["enum"] = {"locked", "development"};
  for (const Capability& each : key.name == "capabilities" ? all_capabilities() : std::vector<Capability>())
    text["enum"].push_back(each.name);
  if (key.name == "waived_layers") {
    for (const LayerInfo& each : all_layers()) text["enum"].push_back(each.name);
  }
  if (key.name == "registries") {
    for (const Registry& each : all_registries()) text["enum"].push_back(each.name);
  }
  if (key.name == "toolchains") {
    for (const Toolchain& each : all_toolchains()) text["enum"].push_back(each.name);
  }
  if (key.name == "auth") text["enum"] = {"api_key", "login"};
  if (key.name == "key_from_host") text["type"] = {"string", "boolean"};
  if (key.name == "debian") {
    Json numbers;
    for (const DebianRelease& each : kDebianReleases) numbers.push_back(each.number);
    return {{"type", "integer"}, {"enum", numbers}};
  }
  if (key.type == kSize) text["examples"] = {"512m", "2g"};
  if (key.type == kTime) text["examples"] = {"90s", "10m"};
  switch (key.type) {
    case kTexts:
      return {{"type", "array"}, {"items", text}};
    case kFlag:
      return {{"type", "boolean"}};
    case kCount:
      return {{"type", "integer"}, {"minimum", 0}};
    case kNumber:
      return {{"type", "number"}};
    case kTextMap:
      return {{"type", "object"}, {"additionalProperties", text}};
    case kSchema:
      return {{"type", {"object", "string"}}};
    case kTables:
      return {{"type", "array"}, {"items", table_schema(dotted(key))}};
    case kTable:
      return key.name == "rules" ? Json{{"type", "object"}, {"additionalProperties", table_schema(kRule)}}
                                 : table_schema(dotted(key));
    default:
      return text;
  }
}

Json table_schema(std::string_view table) {
  Json schema{{"type", "object"}, {"additionalProperties", false}};
  for (const Key& key : all_keys()) {
    if (key.table != table) continue;
    Json& value = schema["properties"][std::string(key.name)] = value_schema(key);
    value["description"] = key.meaning;
    if (key.required) schema["required"].push_back(key.name);
  }
  return schema;
}

}  // namespace

Strings keys_of(std::string_view table) {
  Strings names;
  for (const Key& key : all_keys()) {
    if (key.table == table) names.emplace_back(key.name);
  }
  return names;
}

std::optional<std::string> table_with(std::string_view name) {
  const auto found = std::ranges::find(all_keys(), name, &Key::name);
  return found == all_keys().end() ? std::nullopt : std::optional(std::string(found->table));
}

bool repeats(std::string_view table) {
  return std::ranges::any_of(all_keys(),
                             [&](const Key& key) { return key.type == kTables && dotted(key) == table; });
}

Json spec_json_schema() {
  Json schema = table_schema("");
  schema.update(
      {{"$schema", "http://json-schema.org/draft-07/schema#"}, {"title", "mcpsidecar's sandbox spec"}});
  return schema;
}

}  // namespace mcpsidecar::spec
