#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "mcpsidecar/base/files.hpp"
#include "mcpsidecar/spec/agent_preset.hpp"
#include "mcpsidecar/spec/broker_config.hpp"
#include "mcpsidecar/spec/capabilities.hpp"
#include "mcpsidecar/spec/catalogue.hpp"
#include "mcpsidecar/spec/debian.hpp"
#include "mcpsidecar/spec/destination.hpp"
#include "mcpsidecar/spec/document.hpp"
#include "mcpsidecar/spec/layers.hpp"
#include "mcpsidecar/spec/limits.hpp"
#include "mcpsidecar/spec/registries.hpp"
#include "mcpsidecar/spec/relay.hpp"
#include "mcpsidecar/spec/toolchains.hpp"

namespace mcpsidecar::spec {

// A value, and the line of the spec that gave it: 0 for a default.
template <typename T>
struct Stated {
  T value{};
  int line = 0;
};

template <typename T>
using StatedList = std::vector<Stated<T>>;

enum class Profile { kLocked, kDevelopment };
std::string_view name_of(Profile profile);

struct SpecVariable {
  std::string name;
  // nullopt takes the host's value.
  std::optional<std::string> value;
  // Whether the host's value is masked in the record.
  bool secret = true;
};

struct ImageSpec {
  // The base image, or the file and the folder that it is built from. With neither, the base is the release
  // in `debian`, with Python installed.
  Stated<std::string> base;
  Stated<fs::path> dockerfile;
  fs::path context;
  Stated<DebianRelease> debian{kDefaultDebian};
  StatedList<const Toolchain*> toolchains;
  StatedList<std::string> apt;
  StatedList<std::string> pip;
  StatedList<std::string> npm;
  // The text of the requirements file.
  Stated<std::string> requirements;
  fs::path requirements_file;
  StatedList<std::string> paths;
  std::optional<bool> remove_tools;
  // Folders that a session's mounts hide. The image gets a copy of each under layout::kHiddenFolders.
  Strings hidden_folders;

  [[nodiscard]] bool has_debian_base() const { return base.value.empty() && dockerfile.value.empty(); }
};

enum class Auth : std::uint8_t { kApiKey, kLogin };

struct AgentSpec {
  AgentPreset preset;
  // Set if the spec names the preset by its path.
  fs::path file;
  int line = 0;
  Stated<std::string> version;
  Stated<Auth> auth;
  // Of the preset's `user_files`.
  StatedList<std::string> brought;
};

// A file or folder of the host, bound into a sandbox.
struct Mount {
  fs::path source;
  std::string target;
  bool read_only = true;
  int line = 0;
};

struct WorkspaceSpec {
  fs::path path;
  // Patterns, as in .gitignore.
  Strings include;
  Strings exclude;
  bool git_credentials = false;
  int line = 0;
};

// A folder of the sandbox that the host keeps between a project's runs.
struct Cache {
  std::string name;
  // Absolute, and in the home or the work folder.
  std::string path;
  int line = 0;
};

struct HostService {
  Relay relay;
  // An optional host name by which the sandbox reaches the service.
  std::string name;
  int line = 0;
};

struct ModelSpec {
  // The line of the [model] table, or 0 if there is none.
  int line = 0;
  bool broker = true;
  // The API that `remote` and `key_variable` are for.
  Dialect dialect = Dialect::kNone;
  Remote remote;
  // Empty for no key, and absent for the provider's usual one.
  std::optional<std::string> key_variable;
  std::vector<Route> extra_routes;
  Milliseconds idle_timeout = Api().idle_timeout;
  ModelRules rules;
};

// The name of a capability, of its table in the spec, and of the MCP server that it adds.
inline constexpr const char* kCodeExecution = "code_execution";

// The [code_execution] table. A value that it leaves out is empty here.
struct CodeExecutionSpec {
  Strings images;
  std::optional<std::uint64_t> max_sessions;
  std::optional<Bytes> memory;
  std::optional<Bytes> disk;
  std::optional<Milliseconds> timeout;
};

// Where a named sandbox keeps its work folder and home. It comes from the host's state, and from no spec
// file.
struct Storage {
  std::string work_volume;
  std::string home_volume;
  // The owner of their files.
  unsigned user = 0;
  unsigned group = 0;
  // If the engine has this image, it is used as it is, in place of the spec's.
  std::string image;
};

// A spec file, read and checked. A stdio MCP server's sandbox is described by one too.
struct Spec {
  std::string file;
  // The file's values with the flags' added, as JSON text for the record.
  std::string json = "{}\n";
  // The line of each key that is given at the top, or under [image], [limits] or [model], by a name such as
  // "limits.disk".
  std::map<std::string, int> key_lines;

  StatedList<const Capability*> capabilities;
  StatedList<HostRule> allowed_domains;
  StatedList<HostRule> denied_domains;
  StatedList<AddressRule> allowed_ip_addresses;
  StatedList<SpecVariable> variables;
  Stated<Profile> profile;
  StatedList<Layer> waived_layers;

  std::optional<AgentSpec> agent;
  Stated<Strings> command;
  // Shell commands that run before it.
  StatedList<std::string> setup;
  // `source` and `sidecar_resources` are each empty unless the spec names a folder.
  Stated<fs::path> source;
  Stated<fs::path> sidecar_resources;
  // Set when `sidecar_resources` is: every file that the sidecar serves, by URI.
  std::optional<std::map<std::string, Catalogue::File>> served_files;
  // The `path` of each entry of [[mcp.resources]].
  std::vector<fs::path> resource_paths;

  ImageSpec image;
  Limits limits;

  // Present with an [mcp] table.
  std::optional<Catalogue> mcp;
  ModelSpec model;
  std::vector<Api> credentials;
  std::vector<Api> git_remotes;
  StatedList<const Registry*> registries;
  CodeExecutionSpec code_execution;
  // The sandbox of each stdio MCP server. `name` is set only in these nested specs.
  std::vector<Spec> servers;
  std::string name;

  std::optional<WorkspaceSpec> workspace;
  std::vector<Cache> caches;
  std::vector<Mount> mounts;
  std::vector<HostService> host_services;
  std::optional<Storage> storage;

  // The folder that the spec's paths are relative to.
  [[nodiscard]] fs::path folder() const { return real_path(fs::absolute(file).parent_path()); }
  [[nodiscard]] bool is_development() const { return profile.value == Profile::kDevelopment; }
  // The sandbox's home folder.
  [[nodiscard]] std::string home() const;
  // Whether the spec sets this key of [limits].
  [[nodiscard]] bool states_limit(const std::string& key) const {
    return key_lines.contains("limits." + key);
  }
  // Looks `key` up in `key_lines`. 0 if the spec doesn't set the key.
  [[nodiscard]] int line_of(const std::string& key) const;

  [[nodiscard]] bool waives(Layer layer) const;
  [[nodiscard]] Layers waived() const;
  // The line that grants the capability, or nullopt if the spec doesn't grant it.
  [[nodiscard]] std::optional<int> grants(std::string_view capability) const;
};

// Reads a folder of files for the sidecar to serve, as `resources` under [sidecar] does.
void serve_resource_folder(Spec& spec, const Stated<fs::path>& folder);

// What the command line adds to a spec, as TOML: the flags of `run`, and what `agent` adds to those.
struct Flags {
  std::string run;
  std::string agent;
};

// Paths in the spec are relative to `file`, which also names it in errors.
Spec parse_spec(std::string_view text, const fs::path& file, const Flags& flags = {});
enum class Lock : std::uint8_t { kRead, kIgnore };
// Reads and parses a spec file. With Lock::kRead, also reads the lock file beside it, if there is one.
Spec load_spec(const fs::path& file, Lock lock = Lock::kRead, const Flags& flags = {});

}  // namespace mcpsidecar::spec
