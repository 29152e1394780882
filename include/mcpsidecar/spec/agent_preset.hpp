#pragma once

#include <map>

#include "mcpsidecar/base/environment.hpp"
#include "mcpsidecar/base/files.hpp"
#include "mcpsidecar/spec/broker_config.hpp"
#include "mcpsidecar/spec/debian.hpp"
#include "mcpsidecar/spec/destination.hpp"
#include "mcpsidecar/spec/document.hpp"

namespace mcpsidecar::spec {

// A file that is written to the sandbox's home folder before the workload starts.
struct HomeFile {
  // Relative to home.
  std::string path;
  std::string content;
  // Whether `content` is a JSON merge patch for the file that is there.
  bool merges = false;
  bool executable = false;
};

// How an agent is configured.
struct AgentSettings {
  // They go before the user's.
  Strings arguments;
  Environment environment;
  std::vector<HomeFile> files;
  std::vector<HostRule> allowed_domains;
};

// How to install and configure one coding agent. docs/presets.md has the file's format.
struct AgentPreset {
  // The command in the sandbox, and the sandbox's default name.
  std::string name;
  // The model APIs that it can use. The first is the default.
  std::vector<Dialect> apis;
  DebianRelease debian = kDebianReleases.back();
  // "pip" or "npm"
  std::string installer;
  std::string package;
  std::string version;
  // A script that the package installs, or the path of a program among its files.
  std::string program;
  Strings apt;
  // The arguments that resume its last conversation.
  Strings resume;
  // Patterns for the files that it keeps in the project, which aren't changes.
  Strings exclude;
  // The hosts that it tries once as it starts at a terminal, and does without.
  Strings startup_hosts;
  // In its prompts, the rest of a line after one of these depends on the machine, so a replay ignores it.
  Strings machine_labels;

  AgentSettings always;
  // By their condition: "api_key", "login", "mcp" or "no_web_search".
  std::map<std::string, AgentSettings> when;

  // The user's files that may be brought in, and those that hold a login. Each is relative to home.
  Strings user_files;
  Strings login_files;
  // The top-level keys that are left out of a settings file that is brought in.
  Strings dropped_keys;
};

// The presets that are built in, and the user's own.
Strings preset_names();
// `name` is one of those, or the path of a .toml file. Errors are reported at `name`.
AgentPreset load_preset(const Node& name, const fs::path& spec_folder);
// The name of the preset that load_preset() would read.
std::string preset_name(const std::string& name_or_path);

std::string read_agent_version(const Node& node);

}  // namespace mcpsidecar::spec
