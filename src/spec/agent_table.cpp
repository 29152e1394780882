// The [agent] table.
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

#include <boost/algorithm/string/erase.hpp>
#include <nlohmann/json.hpp>

#include "mcpsidecar/spec/tables.hpp"

namespace mcpsidecar::spec {
namespace {

Auth read_auth(const Node& node) {
  const std::string given = lower(trim(node.string()));
  if (given != "api_key" && given != "api-key" && given != "login")
    throw node.error(fmt::format("unknown auth {}", to_text(given)), R"(write "api_key" or "login")");
  return given == "login" ? Auth::kLogin : Auth::kApiKey;
}

std::string read_user_file(const Node& node, const AgentPreset& preset) {
  const fs::path given = (fs::path(trim(node.string())) / "").lexically_normal().parent_path();
  Strings names;
  for (const std::string& path : preset.user_files) {
    const fs::path name = names.emplace_back(fs::path(path).filename());
    if (given == name || given == "~/" + path ||
        given == fs::path(host_variable("HOME").value_or("~")) / path)
      return path;
  }
  throw node.error(
      fmt::format("{} is not one of the instruction and settings files of {}", to_text(node.string()),
                  preset.name),
      names.empty() ? "its preset lists no `user_files`"
                    : fmt::format("those are {}. Credentials are never brought in", fmt::join(names, ", ")));
}

}  // namespace

void add_agent_flags(Node& root, std::string_view flags) {
  const auto agent_in = [&] {
    const Node* name = section(root, "agent").find("name");
    return name != nullptr ? preset_name(name->string()) : "";
  };
  const std::string stated = agent_in();
  // The spec may give the path of the preset that the flag names.
  root.add_flags(
      boost::erase_first_copy(std::string(flags), fmt::format("agent.name = {}\n", to_text(stated))));
  if (stated.empty() || stated == agent_in()) return;
  const auto refuse = [&](const char* table, const Strings& keys, const char* remedy) {
    for (const Node& node : section(root, table).table()) {
      if (node.line() != kCommandLine && std::ranges::count(keys, node.name()) != 0)
        throw node.error(fmt::format("this is for {}, and not for {}", stated, agent_in()), remedy);
    }
  };
  refuse("agent", {"version", "auth", "bring"},
         "give it as a flag in place of this line, or name another spec");
  if (section(root, "model").find("api") == nullptr)
    refuse("model", {"base_url", "key_from_host", "headers", "headers_from_host"},
           R"(say which API it is for, with api = "openai" or api = "anthropic")");
}

void read_agent(const Node& root, Spec& spec, const fs::path& folder) {
  if (root.find("agent") == nullptr) return;
  const Node& table = section(root, "agent");
  const Node& name = required(table, "name", R"("claude")");
  AgentSpec& agent = spec.agent.emplace(load_preset(name, folder));
  agent.line = name.line();
  if (name.string().ends_with(".toml")) agent.file = read_existing_path(name, folder);
  agent.version = {agent.preset.version, agent.line};
  read_value(table, "version", agent.version, read_agent_version);
  read_value(table, "auth", agent.auth, read_auth);
  if (agent.auth.value == Auth::kLogin && !agent.preset.when.contains("login"))
    throw table.find("auth")->error(fmt::format("{} has no login", agent.preset.name), "it needs an API key");
  read_list(table, "bring", agent.brought,
            [&](const Node& node) { return read_user_file(node, agent.preset); });
  if (spec.workspace) std::ranges::copy(agent.preset.exclude, std::back_inserter(spec.workspace->exclude));
  spec.model.rules.record_actions = true;
  if (spec.profile.line == 0) spec.profile = {Profile::kDevelopment, agent.line};
  // The agent and a compiler, side by side.
  spec.limits.memory = 4 * kGiB;
  spec.limits.pids = 2048;
  spec.limits.home = spec.limits.tmp = 2 * kGiB;
}

void check_agent(Spec& spec) {
  if (!spec.agent) return;
  const AgentSpec& agent = *spec.agent;
  if (!spec.is_development())
    throw spec_error(spec.file, spec.profile.line, "profile", "an agent needs the profile development",
                     "take this line out");
  if (spec.image.debian.line == 0) spec.image.debian.value = agent.preset.debian;
  if (agent.auth.value != Auth::kLogin) return;
  const auto is_its_api = [&](Dialect dialect) {
    return std::ranges::count(agent.preset.apis, dialect) != 0;
  };
  const char* const remedy = R"(take this out, or use an API key)";
  if (spec.model.line != 0 && (is_its_api(spec.model.dialect) || spec.model.dialect == Dialect::kNone))
    throw spec_error(spec.file, spec.model.line, "model",
                     "with a login, the agent's calls don't pass the broker, so this table can't apply",
                     remedy);
  for (const auto& [capability, line] : spec.capabilities) {
    if (is_its_api(capability->dialect))
      throw spec_error(
          spec.file, line, "capabilities",
          fmt::format("the broker of \"{}\" closes the host that the agent's login needs", capability->name),
          remedy);
  }
}

}  // namespace mcpsidecar::spec
