#include "mcpsidecar/policy/policy.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "mcpsidecar/policy/layout.hpp"

namespace mcpsidecar::policy {
namespace {

Confinement workload_confinement(const Spec& spec) {
  const bool development = spec.profile.value == Profile::kDevelopment;
  const Limits& limits = spec.limits;
  Confinement confinement{
      .limits = limits,
      .folders = {{.path = layout::kConfig, .size = 8 * kMiB, .writable = false},
                  {.path = layout::kSourceRoot, .size = limits.source, .writable = false, .executable = true},
                  {.path = layout::kWork, .size = limits.disk, .executable = development},
                  {.path = layout::kOutput, .size = limits.output},
                  {.path = "/tmp", .size = limits.tmp},
                  {.path = layout::kHome, .size = limits.home, .executable = development},
                  {.path = "/dev/shm", .size = limits.shared_memory}},
      .system_paths = common_system_paths(),
      .syscalls = {.processes = development,
                   .listen = development,
                   .netlink = development,
                   .memfd = development,
                   .sysv_ipc = development}};

  SyscallGrants& syscalls = confinement.syscalls;
  for (const auto& stated : spec.capabilities) {
    const SyscallGrants& more = stated.value->syscalls;
    syscalls.processes |= more.processes;
    syscalls.listen |= more.listen;
    syscalls.netlink |= more.netlink;
    syscalls.memfd |= more.memfd;
  }
  std::vector<PathRule>& paths = confinement.system_paths;
  if (syscalls.processes) paths.insert(paths.end(), {{"/dev/pts", "rw"}, {"/dev/tty", "rw"}});
  if (development) paths.push_back({"/var", "r"});
  for (const auto& stated : spec.image.paths) paths.push_back({stated.value, "rx"});
  return confinement;
}

void add_network_variables(Environment& variables) {
  const std::string proxy = fmt::format("http://{}:{}", layout::kProxyHost, layout::kProxyPort);
  for (const char* name : {"HTTP_PROXY", "HTTPS_PROXY", "http_proxy", "https_proxy"}) variables[name] = proxy;
  for (const char* name : {"NO_PROXY", "no_proxy"})
    variables[name] = fmt::format("localhost,127.0.0.1,{}", layout::kSidecarHost);
  for (const char* name : {"SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "GIT_SSL_CAINFO",
                           "NODE_EXTRA_CA_CERTS", "PIP_CERT"}) {
    variables[name] = layout::kCaBundle;
  }
  variables["NODE_USE_ENV_PROXY"] = "1";
}

Environment fixed_variables(const Policy& policy) {
  const std::string home = layout::kHome;
  Environment variables{
      {"SANDBOX_AGENT_CONTAINER", "1"},
      {"HOME", home},
      {"USER", "sandbox"},

      {"TMPDIR", "/tmp"},
      {"XDG_CACHE_HOME", home + "/.cache"},
      {"XDG_CONFIG_HOME", home + "/.config"},
      {"XDG_DATA_HOME", home + "/.local/share"},
      {"XDG_STATE_HOME", home + "/.local/state"},
      {"XDG_RUNTIME_DIR", home},
      {"PYTHONUNBUFFERED", "1"},
      {"PYTHONDONTWRITEBYTECODE", "1"},
      {"PYTHONPATH", layout::kSource},
  };
  if (policy.egress) add_network_variables(variables);
  if (policy.catalogue)
    variables["MCP_SIDECAR_URL"] =
        fmt::format("http://{}:{}/mcp", layout::kSidecarHost, layout::kSidecarPort);
  for (const auto& stated : policy.spec.capabilities) {
    for (const auto& [name, value] : stated.value->environment) variables[name] = value;
  }
  return variables;
}

void resolve_variables(Policy& policy) {
  policy.environment = fixed_variables(policy);
  std::set<std::string> stated;
  for (const auto& [variable, line] : policy.spec.variables) {
    stated.insert(variable.name);
    policy.environment.erase(variable.name);
    if (variable.value) {
      policy.environment[variable.name] = *variable.value;
    } else {
      policy.host_variables.push_back({{variable.name}, line, "environment_variables"});
    }
  }
  for (const auto& [capability, line] : policy.spec.capabilities) {
    if (capability->provider && stated.insert(capability->provider->key_variable).second) {
      policy.host_variables.push_back({{capability->provider->key_variable, true}, line, capability->name});
    }
  }
}

}  // namespace

Policy resolve(Spec spec, const Environment& host, const Strings& command) {
  Policy policy{.spec = std::move(spec)};
  const Spec& s = policy.spec;
  const bool has_source = !s.source.value.empty();

  policy.command = command.empty() ? s.command.value : command;
  policy.bundled_agent =
      s.command.value.empty() && !has_source && s.grants("openai_agents") && s.grants("mcp_client");
  if (policy.command.empty() && policy.bundled_agent) policy.command = {"python", "-m", "sandbox_agent"};
  policy.working_directory = has_source || policy.bundled_agent ? layout::kSource : layout::kWork;

  if (s.grants("mcp_client")) policy.catalogue = load_catalogue(host, s.sidecar_resources.value);
  if (s.grants("network")) policy.egress = resolve_egress(s, policy.catalogue ? &*policy.catalogue : nullptr);
  policy.image = workload_recipe(s);
  policy.confinement = workload_confinement(s);
  resolve_variables(policy);
  return policy;
}

Environment workload_environment(const Policy& policy, const Environment& host) {
  Environment variables = policy.environment;
  for (const auto& [variable, line, reason] : policy.host_variables) {
    const auto found = host.find(variable.name);
    if (variable.is_api_key && (found == host.end() || found->second.empty())) {
      throw spec_error(
          policy.spec.file, line, "capabilities",
          fmt::format("\"{}\" needs {}, which is not set", reason, variable.name),
          fmt::format("export {}, or try `mcpsidecar run --demo`, which needs no key", variable.name));
    }
    if (found == host.end()) {
      throw spec_error(policy.spec.file, line, reason,
                       fmt::format("{} is from_host, but is not set", variable.name),
                       fmt::format("export {}, or give it a value in the spec", variable.name));
    }
    variables[variable.name] = found->second;
  }
  if (policy.python_guard()) variables["PYTHONPATH"].insert(0, fmt::format("{}:", layout::kPythonGuard));
  return variables;
}

}  // namespace mcpsidecar::policy
