#include "mcpsidecar/spec/spec.hpp"

#include <fmt/format.h>

#include <algorithm>

#include <nlohmann/json.hpp>

#include "mcpsidecar/spec/layout.hpp"
#include "mcpsidecar/spec/lock.hpp"
#include "mcpsidecar/spec/tables.hpp"
#include "mcpsidecar/spec/values.hpp"

namespace mcpsidecar::spec {
namespace {

constexpr Bytes kMaxSpecSize = kMiB;

HostRule read_denied_domain(const Node& node) {
  auto rule = read_rule<HostRule>(node);
  if (rule.port) throw node.error("a denial covers every port", fmt::format("write \"{}\"", rule.pattern()));
  return rule;
}

const Capability* read_capability(const Node& node) {
  return &read_row(node, all_capabilities(), "capability");
}

const Registry* read_registry(const Node& node) { return &read_row(node, all_registries(), "registry"); }

Profile read_profile(const Node& node) {
  Strings names;
  for (const Profile profile : {Profile::kLocked, Profile::kDevelopment}) {
    if (lower(trim(node.string())) == names.emplace_back(name_of(profile))) return profile;
  }
  throw node.error(fmt::format("unknown profile {}", to_text(node.string())), suggest(node.string(), names));
}

Layer read_layer(const Node& node) {
  Strings names;
  for (const LayerInfo& info : all_layers()) {
    if (lower(trim(node.string())) == names.emplace_back(info.name)) return info.layer;
  }
  throw node.error(fmt::format("unknown layer {}", to_text(node.string())), suggest(node.string(), names));
}

void read_network(const Node& root, Spec& spec) {
  const char* const remedy = R"(add "network" to capabilities)";
  const bool network = spec.grants("network").has_value();
  for (const auto& [capability, line] : spec.capabilities) {
    if (capability->needs_network && !network) {
      throw spec_error(spec.file, line, "capabilities",
                       fmt::format(R"("{}" needs "network")", capability->name), remedy);
    }
  }
  for (const Node* table : {&root, &section(root, "squid_proxy")}) {
    read_list(*table, "denied_domains", spec.denied_domains, read_denied_domain);
    for (const char* key : {"allowed_domains", "allowed_ip_addresses"}) {
      const Node* list = table->find(key);
      if (!network && list != nullptr && !list->array().empty())
        throw list->error(R"(an allow-list needs "network")", remedy);
    }
  }
}

void read_variables(const Node& root, Spec& spec) {
  std::map<std::string, int> lines;
  for (const Node& entry : entries(root, "environment_variables")) {
    const Node* name = entry.find("name");
    if (name == nullptr) throw entry.error("this entry has no name");
    SpecVariable variable{read_variable_name(*name)};
    if (const auto [first, fresh] = lines.emplace(variable.name, name->line()); !fresh) {
      throw name->error(fmt::format("{} is already set on line {}", variable.name, first->second));
    }
    if (const Node* value = entry.find("value")) variable.value = value->string();
    const Node* from_host = entry.find("from_host");
    if (variable.value.has_value() == (from_host != nullptr && from_host->boolean())) {
      throw name->error(fmt::format("{} needs exactly one of value and from_host = true", variable.name));
    }
    if (const Node* secret = entry.find("secret")) {
      if (variable.value) throw secret->error("a value in the spec is recorded", "use from_host = true");
      variable.secret = secret->boolean();
    }
    spec.variables.push_back({std::move(variable), name->line()});
  }
}

void read_limits(const Node& table, Limits& limits) {
  for (const auto& [key, size] : {std::pair("disk", &limits.disk),
                                  {"output", &limits.output},
                                  {"tmp", &limits.tmp},
                                  {"home", &limits.home},
                                  {"shared_memory", &limits.shared_memory},
                                  {"source", &limits.source},
                                  {"logs", &limits.logs}}) {
    if (const Node* node = table.find(key)) *size = read_size(*node, kMiB);
  }
  if (const Node* node = table.find("memory")) limits.memory = read_size(*node, 8 * kMiB);
  if (const Node* node = table.find("file_size")) limits.file_size = read_size(*node, kMiB);
  if (const Node* node = table.find("pids")) limits.pids = read_count(*node, 8, 1'000'000);
  if (const Node* node = table.find("open_files")) limits.open_files = read_count(*node, 64, 500'000);
  if (const Node* node = table.find("timeout")) {
    const bool is_none = node->kind() == Node::Kind::kString && lower(trim(node->string())) == "none";
    limits.timeout = is_none ? kNoTimeout : read_duration(*node);
  }
  if (const Node* node = table.find("cpus")) {
    limits.cpus = node->number();
    const bool sensible = limits.cpus >= 0.01 && limits.cpus <= 1024;
    if (!sensible) throw node->error("must be between 0.01 and 1024");
  }
}

}  // namespace

const Node& section(const Node& parent, std::string_view name, const std::string& kind) {
  static const Node kEmpty;
  const Node* table = parent.find(name);
  if (table == nullptr) return kEmpty;
  refuse_unknown_keys(*table, kind);
  return *table;
}

const std::vector<Node>& entries(const Node& parent, std::string_view name) {
  static const std::vector<Node> kNone;
  const Node* list = parent.find(name);
  if (list == nullptr) return kNone;
  for (const Node& entry : list->array()) refuse_unknown_keys(entry);
  return list->array();
}

void read_sandbox(const Node& root, Spec& spec, const fs::path& folder) {
  read_value(root, "profile", spec.profile, read_profile);
  for (const Node* table : {&root, &section(root, "squid_proxy")}) {
    read_list(*table, "allowed_domains", spec.allowed_domains, read_rule<HostRule>);
    read_list(*table, "allowed_ip_addresses", spec.allowed_ip_addresses, read_rule<AddressRule>);
  }
  read_image(root, spec, folder);
  for (const auto& stated : spec.capabilities) {
    if (stated.value->raise_limits != nullptr) stated.value->raise_limits(spec.limits);
  }
  read_limits(section(root, "limits"), spec.limits);
  for (const Node& node : section(root, "limits").table())
    spec.key_lines["limits." + node.name()] = node.line();
  read_mounts(root, spec, folder);
}

std::string Spec::home() const {
  // A tmpfs there would hide what the spec puts or finds at /home/user.
  const auto is_in_the_way = [](const fs::path& path) {
    return is_within(path, layout::kHome) || is_within(layout::kHome, path);
  };
  const bool is_taken = std::ranges::any_of(mounts, is_in_the_way, &Mount::target) ||
                        std::ranges::any_of(image.paths, is_in_the_way, &Stated<std::string>::value);
  return is_development() && !is_taken ? layout::kHome : layout::kTmpHome;
}

bool Spec::waives(Layer layer) const {
  return std::ranges::count(waived_layers, layer, &Stated<Layer>::value) != 0;
}

Layers Spec::waived() const {
  Layers layers;
  for (const auto& stated : waived_layers) layers.insert(stated.value);
  return layers;
}

int Spec::line_of(const std::string& key) const { return key_lines.contains(key) ? key_lines.at(key) : 0; }

void serve_resource_folder(Spec& spec, const Stated<fs::path>& folder) {
  spec.sidecar_resources = folder;
  Catalogue served = spec.mcp ? *spec.mcp : default_catalogue({});
  add_files(served, folder.value, kFileScheme, {.line = folder.line});
  spec.served_files = std::move(served.files);
}

std::string_view name_of(Profile profile) { return profile == Profile::kLocked ? "locked" : "development"; }

std::optional<int> Spec::grants(std::string_view capability) const {
  for (const auto& [granted, line] : capabilities) {
    if (granted->name == capability) return line;
  }
  return std::nullopt;
}

Spec parse_spec(std::string_view text, const fs::path& file, const Flags& flags) {
  Node root = Node::parse_toml(text, file.string());
  root.add_flags(flags.run);
  add_agent_flags(root, flags.agent);
  Spec spec{.file = file.string(), .json = to_document(root.to_json())};
  const fs::path folder = file.has_parent_path() ? file.parent_path() : ".";
  const auto read_spec_folder = [&](const Node& node) { return read_folder(node, folder); };

  if (const Node* version = root.find("schema_version"); version != nullptr && version->integer() != 1) {
    throw version->error(fmt::format("this mcpsidecar reads version 1, not {}", version->integer()));
  }
  refuse_unknown_keys(root);
  for (const char* name : {"workload", "image", "limits", "sidecar", "squid_proxy"}) section(root, name);
  for (const Node& node : root.table()) spec.key_lines[node.name()] = node.line();
  read_variables(root, spec);
  read_list(root, "capabilities", spec.capabilities, read_capability);
  read_list(root, "waived_layers", spec.waived_layers, read_layer);
  read_network(root, spec);
  read_value(section(root, "workload"), "command", spec.command, read_command);
  if (const Node* setup = section(root, "workload").find("setup")) {
    for (const Node& command : setup->array()) spec.setup.push_back({command.string(), command.line()});
  }
  read_value(section(root, "workload"), "source", spec.source, read_spec_folder);
  read_value(section(root, "sidecar"), "resources", spec.sidecar_resources, read_spec_folder);
  read_workspace(root, spec, folder);
  read_agent(root, spec, folder);
  read_host_services(root, spec);
  read_sandbox(root, spec, folder);
  read_caches(root, spec);
  read_mcp(root, spec, folder);
  read_model(root, spec);
  read_credentials(root, spec);
  read_git_remotes(root, spec);
  read_list(root, "registries", spec.registries, read_registry);
  read_code_execution(root, spec);
  check_agent(spec);
  if (spec.sidecar_resources.line != 0 && (spec.mcp || spec.grants("mcp_client")))
    serve_resource_folder(spec, spec.sidecar_resources);
  return spec;
}

Spec load_spec(const fs::path& file, Lock lock, const Flags& flags) {
  std::error_code unreadable;
  if (!fs::exists(file, unreadable) && !unreadable) {
    throw Error("read the spec", file.string(), "there is no such file",
                "name a spec, or start one with `mcpsidecar init`. `mcpsidecar run --demo` needs none, and "
                "nor does a command after `--`");
  }
  Spec spec = parse_spec(read_file(file, kMaxSpecSize), file, flags);
  // A link that leads nowhere is an error, and not the absence of a lock.
  if (const fs::path path = lock_path(file);
      spec.mcp && lock == Lock::kRead && fs::exists(fs::symlink_status(path))) {
    spec.mcp->lock = read_file(path, 16 * kMiB);
    parse_lock(spec.mcp->lock, path);
  }
  return spec;
}

}  // namespace mcpsidecar::spec
