#include "mcpsidecar/policy/sessions.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "mcpsidecar/base/error.hpp"
#include "mcpsidecar/policy/packages.hpp"
#include "mcpsidecar/spec/layout.hpp"

namespace mcpsidecar::policy {
namespace {

template <typename T>
spec::StatedList<T> as_stated(const std::vector<T>& values) {
  spec::StatedList<T> list;
  for (const T& value : values) list.push_back({value});
  return list;
}

SessionTemplate from_debian(Strings packages) {
  std::ranges::copy(system_data_packages(), std::back_inserter(packages));
  return {{.base = {spec::kDefaultDebian.base()}, .apt = as_stated(packages)}};
}

// For clients of hosted sandboxes, which expect these tools and /workspace.
SessionTemplate general_purpose(const Strings& pip) {
  return {.image = {.apt = from_debian({"curl", "git", "procps"}).image.apt, .pip = as_stated(pip)},
          .empty_folders = {"/workspace"}};
}

bool covers_ports(spec::Port wide, spec::Port narrow) {
  const auto offered = spec::accesses_of(wide);
  return wide == narrow ||
         (narrow && std::ranges::all_of(spec::accesses_of(narrow), [&](spec::PortAccess asked) {
            return std::ranges::any_of(offered, [&](spec::PortAccess each) {
              return each.port == asked.port && (each.tunnels || !asked.tunnels);
            });
          }));
}

void add_folders(Confinement& confinement, const SessionTemplate& chosen, Bytes disk) {
  std::vector<Folder>& folders = confinement.folders;
  const auto holder_of = [&](const std::string& path) -> Folder& {
    const auto found =
        std::ranges::find_if(folders, [&](const Folder& each) { return is_within(path, each.path); });
    return found != folders.end()
               ? *found
               : folders.emplace_back(Folder{.path = path, .size = disk, .executable = true});
  };
  for (const std::string& path : chosen.empty_folders) holder_of(path);
  for (const std::string& path : chosen.writable) holder_of(path).from_image.push_back(path);
}

Confinement session_confinement(Confinement confinement, Bytes disk, bool in_pod) {
  constexpr Bytes kSharedMemory = 64 * kMiB;
  confinement.folders = {
      {.path = layout::kApp, .size = disk, .executable = true},
      {.path = "/tmp", .size = disk, .executable = true},
      {.path = layout::kHome, .size = disk, .executable = true},
      {.path = layout::kVarTmp, .size = disk, .executable = true},
      // In a pod, the runtime makes this one, since a pod's own volumes can't be noexec.
      {.path = "/dev/shm", .size = in_pod ? kSharedMemory : std::min(disk, kSharedMemory)}};
  if (!in_pod)
    confinement.folders.insert(confinement.folders.begin(),
                               {.path = layout::kConfig, .size = 8 * kMiB, .writable = false});
  // A pod has an interface of its own, so it gets no IP sockets.
  confinement.syscalls.offline = in_pod;
  confinement.loopback_only = confinement.syscalls.udp = !in_pod;
  return confinement;
}

Environment session_environment(Environment environment) {
  environment.erase("PYTHONPATH");
  environment.insert({{"PIP_BREAK_SYSTEM_PACKAGES", "1"}, {"MPLBACKEND", "Agg"}});
  return environment;
}

}  // namespace

std::optional<std::string> SessionEgress::first_beyond(const SessionEgress& most) const {
  for (const spec::HostRule& asked : allowed_domains) {
    const auto covers = [&](const spec::HostRule& rule) {
      return rule.matches(asked.name) && (rule.subdomains || !asked.subdomains) &&
             covers_ports(rule.port, asked.port);
    };
    if (std::ranges::none_of(most.allowed_domains, covers)) return asked.text();
  }
  for (const spec::AddressRule& asked : allowed_addresses) {
    const auto covers = [&](const spec::AddressRule& rule) {
      return rule.range.contains(asked.range) && covers_ports(rule.port, asked.port);
    };
    if (std::ranges::none_of(most.allowed_addresses, covers)) return asked.text();
  }
  return std::nullopt;
}

SessionLimits SessionLimits::cut_to(const SessionLimits& most) const {
  SessionLimits cut = most;
  cut.cpus = std::min(cpus, most.cpus);
  cut.memory = std::min(memory, most.memory);
  cut.disk = std::min(disk, most.disk);
  cut.pids = std::min(pids, most.pids);
  cut.max_timeout = std::min(max_timeout, most.max_timeout);
  cut.timeout = std::min(timeout, cut.max_timeout);
  cut.idle = std::min(idle, most.max_idle);
  cut.lifetime = std::min(lifetime, most.max_lifetime);
  cut.egress = egress;
  std::erase_if(cut.egress.allowed_domains, [&](const spec::HostRule& rule) {
    return SessionEgress{{rule}}.first_beyond(most.egress).has_value();
  });
  std::erase_if(cut.egress.allowed_addresses, [&](const spec::AddressRule& rule) {
    return SessionEgress{{}, {rule}}.first_beyond(most.egress).has_value();
  });
  cut.network = network && most.network && !cut.egress.allows_nothing();
  return cut;
}

const std::vector<std::pair<std::string, SessionTemplate>>& builtin_templates() {
  static const std::vector<std::pair<std::string, SessionTemplate>> kTemplates{
      // With no venv, pip installs into the home folder by itself.
      {"python", from_debian({"ca-certificates", "python-is-python3", "python3-ipython", "python3-pip",
                              "python3-venv"})},
      {"node", from_debian({"ca-certificates", "nodejs", "npm"})},
      {"rust", from_debian({"ca-certificates", "cargo", "rustc"})},
      {"cpp", from_debian({"g++", "make"})},
      {"base", general_purpose({})},
      {"data", general_purpose({"ipython", "matplotlib", "pandas"})}};
  return kTemplates;
}

SessionTemplate SessionRules::template_named(const std::string& name) const {
  if (templates.contains(name)) return templates.at(name);
  const auto builtin =
      std::ranges::find(builtin_templates(), name, [](const auto& entry) { return entry.first; });
  return builtin != builtin_templates().end() ? builtin->second : SessionTemplate{{.base = {name}}};
}

std::string writable_folder(std::string_view path) {
  std::string folder = without_trailing_slashes(path);
  if (!folder.starts_with('/') || !is_word(folder, "/-_.+@") ||
      fs::path(folder).lexically_normal().string() != folder)
    throw Error(fmt::format("\"{}\" is not the absolute path of a folder, in letters, digits and -_.+@",
                            printable(path)));
  for (const char* fixed : {"/proc", "/sys", "/dev", "/etc", layout::kBinaryFolder, layout::kHiddenFolders,
                            layout::kConfig, layout::kTmpHome}) {
    if (is_within(folder, fixed)) throw Error(fmt::format("{} can't be made writable", fixed));
  }
  for (const char* own : {layout::kHome, layout::kVarTmp}) {
    if (folder != own && is_within(own, folder))
      throw Error(fmt::format("{} holds {}, which is a folder of its own", folder, own),
                  "name a folder further down");
  }
  return folder;
}

Policy session_policy(const SessionRules& rules, const std::string& image, const SessionLimits& limits) {
  const SessionTemplate chosen = rules.template_named(image);
  spec::Spec spec = rules.shared;
  spec.profile = {spec::Profile::kDevelopment};
  spec.image = chosen.image;
  spec.image.hidden_folders = chosen.writable;
  spec.limits = {.memory = limits.memory, .cpus = limits.cpus, .pids = limits.pids};
  spec.capabilities.clear();
  if (limits.network) spec.capabilities.push_back({spec::find_capability("network")});
  spec.allowed_domains = as_stated(limits.egress.allowed_domains);
  spec.allowed_ip_addresses = as_stated(limits.egress.allowed_addresses);
  spec.denied_domains = as_stated(limits.egress.denied_domains);

  const Policy general = resolve(std::move(spec), {});
  Confinement confinement = session_confinement(general.confinement, limits.disk, rules.in_pods);
  add_folders(confinement, chosen, limits.disk);
  return {.spec = general.spec,
          .working_directory = layout::kApp,
          .environment = session_environment(general.environment),
          .confinement = std::move(confinement),
          .egress = general.egress};
}

SessionRules code_execution_rules(const spec::Spec& spec) {
  const spec::CodeExecutionSpec& stated = spec.code_execution;
  SessionRules rules{.images = stated.images, .max_sessions = stated.max_sessions.value_or(4)};
  if (rules.images.empty()) rules.images = {builtin_templates().front().first};
  rules.shared.waived_layers = spec.waived_layers;
  rules.limits.idle = rules.limits.max_idle = rules.limits.lifetime = rules.limits.max_lifetime =
      std::chrono::days(365);
  rules.limits.memory = stated.memory.value_or(rules.limits.memory);
  rules.limits.disk = stated.disk.value_or(rules.limits.disk);
  rules.limits.timeout = rules.limits.max_timeout = stated.timeout.value_or(rules.limits.timeout);
  return rules;
}

spec::Catalogue::Server code_execution_server(const spec::Spec& spec) {
  // The other tools read or write the host's files.
  return {.name = spec::kCodeExecution,
          .remote = {.line = spec.grants(spec::kCodeExecution).value_or(0), .reason = spec::kCodeExecution},
          .tools = {"run_code", "sandbox_initialize", "sandbox_exec", "write_file_sandbox", "sandbox_stop"},
          .resources = {"containers://*"},
          .timeout = spec.limits.timeout,
          .builtin = true};
}

}  // namespace mcpsidecar::policy
