#include "mcpsidecar/spec/agent_preset.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <set>

#include <nlohmann/json.hpp>

#include "mcpsidecar/base/embedded.hpp"
#include "mcpsidecar/spec/values.hpp"

namespace mcpsidecar::spec {
namespace {

constexpr const char* kBuiltInPresets = "presets/";

fs::path user_presets() {
  return fs::path(
             host_variable("XDG_CONFIG_HOME").value_or(host_variable("HOME").value_or("") + "/.config")) /
         "mcpsidecar/presets";
}

void refuse_other_keys(const Node& table, const Strings& known) {
  for (const Node& entry : table.table()) {
    if (std::ranges::count(known, entry.name()) == 0)
      throw entry.error("unknown key", suggest(entry.name(), known));
  }
}

template <typename Reader>
auto list_in(const Node& table, std::string_view key, Reader reader) {
  std::vector<std::decay_t<std::invoke_result_t<Reader, const Node&>>> values;
  if (const Node* list = table.find(key))
    std::ranges::transform(list->array(), std::back_inserter(values), reader);
  return values;
}

std::string path_in_home(const Node& node, const std::string& written) {
  const fs::path path = fs::path(written.substr(std::min<size_t>(2, written.size()))).lexically_normal();
  if (!written.starts_with("~/") || !path.has_filename() || path.is_absolute() || *path.begin() == ".." ||
      path == ".")
    throw node.error(fmt::format("{} is not a path in the home folder", to_text(written)),
                     R"(write "~/.config/agent.json")");
  return path;
}

std::string read_text(const Node& node) {
  if (trim(node.string()).empty() || has_control_characters(node.string()))
    throw node.error("expected one line of text");
  return node.string();
}

std::string read_home_path(const Node& node) { return path_in_home(node, node.string()); }

AgentSettings read_settings(const Node& table) {
  AgentSettings settings{.arguments = list_in(table, "arguments", &Node::string),
                         .allowed_domains = list_in(table, "allowed_domains", read_rule<HostRule>)};
  if (const Node* variables = table.find("environment")) {
    for (const Node& node : variables->table()) {
      if (!is_word(node.name(), "_"))
        throw node.error("this is not a variable name", "use letters, digits and _");
      settings.environment[node.name()] = node.string();
    }
  }
  if (const Node* files = table.find("files")) {
    for (const Node& node : files->table()) {
      const bool merges = node.kind() == Node::Kind::kTable;
      settings.files.push_back(
          {path_in_home(node, node.name()), merges ? to_text(node.to_json()) : node.string(), merges});
    }
  }
  return settings;
}

void read_package(const Node& root, AgentPreset& preset) {
  const Node* pip = root.find("pip");
  const Node* npm = root.find("npm");
  if ((pip == nullptr) == (npm == nullptr))
    throw root.error("a preset needs exactly one of `pip` and `npm`", R"(add pip = "PACKAGE")");
  preset.installer = pip != nullptr ? "pip" : "npm";
  preset.package = pip != nullptr ? read_pip_package(*pip) : read_npm_package(*npm);
  if (!is_word(preset.package.substr(1), pip != nullptr ? "._-[]," : "._-/"))
    throw(pip != nullptr ? pip : npm)
        ->error("expected only the package's name", "its version goes in `version`");
  preset.version = read_agent_version(required(root, "version", R"("1.2.3")"));
  preset.program = preset.name;
  if (const Node* node = root.find("program")) {
    preset.program = node->string();
    if (!is_word(preset.program, "._-/@"))
      throw node->error("expected a script's name, or a path among the package's files");
  }
  preset.apt = list_in(root, "apt", read_apt_package);
  if (const Node* node = root.find("debian")) preset.debian = read_debian(*node);
}

AgentPreset parse_preset(std::string name, std::string_view text, const std::string& file) {
  const Strings of_settings{"arguments", "environment", "files", "allowed_domains"};
  Strings keys{"apis",           "debian",     "pip",         "npm",          "version",
               "program",        "apt",        "resume",      "exclude",      "startup_hosts",
               "machine_labels", "user_files", "login_files", "dropped_keys", "when"};
  keys.insert(keys.end(), of_settings.begin(), of_settings.end());
  const Node root = Node::parse_toml(text, file);
  refuse_other_keys(root, keys);

  AgentPreset preset{.name = std::move(name),
                     .apis = list_in(root, "apis", read_dialect),
                     .resume = list_in(root, "resume", &Node::string),
                     .exclude = list_in(root, "exclude", read_text),
                     .startup_hosts = list_in(root, "startup_hosts", read_text),
                     .machine_labels = list_in(root, "machine_labels", read_text),
                     .always = read_settings(root),
                     .user_files = list_in(root, "user_files", read_home_path),
                     .login_files = list_in(root, "login_files", read_home_path),
                     .dropped_keys = list_in(root, "dropped_keys", &Node::string)};
  if (preset.apis.empty())
    throw root.error("a preset needs `apis`", R"(add apis = ["openai"], or ["anthropic"])");
  read_package(root, preset);
  if (const Node* conditions = root.find("when")) {
    refuse_other_keys(*conditions, {"api_key", "login", "mcp", "no_web_search"});
    for (const Node& table : conditions->table()) {
      refuse_other_keys(table, of_settings);
      preset.when[table.name()] = read_settings(table);
    }
  }
  return preset;
}

}  // namespace

std::string read_agent_version(const Node& node) {
  const std::string version(trim(node.string()));
  if (!is_word(version, ".-+") || !parse_unsigned(version.substr(0, 1)) || version.size() > 64)
    throw node.error(fmt::format("{} is not a version", to_text(text_prefix(version, 80))),
                     R"(write the package's exact version, such as "1.2.3")");
  return version;
}

Strings preset_names() {
  std::set<std::string> names;
  for (const auto& [file, text] : embedded_folder(kBuiltInPresets)) names.insert(preset_name(file));
  std::error_code absent;
  for (const fs::path& file : fs::directory_iterator(user_presets(), absent)) {
    if (file.extension() == ".toml") names.insert(preset_name(file));
  }
  return {names.begin(), names.end()};
}

std::string preset_name(const std::string& name_or_path) {
  return name_or_path.ends_with(".toml") ? fs::path(name_or_path).stem().string() : lower(trim(name_or_path));
}

AgentPreset load_preset(const Node& name, const fs::path& spec_folder) {
  const std::string short_name = preset_name(name.string());
  if (!is_word(short_name, "-_") || !is_word(short_name.substr(0, 1), ""))
    throw name.error(fmt::format("{} can't be an agent's name", to_text(text_prefix(short_name, 80))),
                     "use letters, digits, - and _");
  const fs::path own = name.string().ends_with(".toml") ? read_existing_path(name, spec_folder)
                                                        : user_presets() / (short_name + ".toml");
  if (fs::exists(own)) return parse_preset(short_name, read_file(own, kMiB), own);
  const FileSet built_in = embedded_folder(kBuiltInPresets);
  if (const auto found = built_in.find(short_name + ".toml"); found != built_in.end())
    return parse_preset(short_name, found->second, kBuiltInPresets + found->first);
  throw name.error(
      fmt::format("there is no preset for the agent {}", to_text(short_name)),
      fmt::format("{}\nyour own go in {}", suggest(short_name, preset_names()), user_presets().string()));
}

}  // namespace mcpsidecar::spec
