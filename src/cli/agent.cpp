#include "mcpsidecar/cli/agent.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "mcpsidecar/base/log.hpp"
#include "mcpsidecar/cli/spec_source.hpp"

namespace mcpsidecar::cli {
namespace {

struct Detected {
  Strings toolchains;
  // Such as "rust (Cargo.toml)".
  Strings reasons;
  Strings registries;
};

Detected detect_in(const fs::path& project) {
  Detected detected;
  for (const auto& [toolchain, marker] : spec::detect_toolchains(project)) {
    detected.toolchains.push_back(toolchain->name);
    detected.reasons.push_back(fmt::format("{} ({})", toolchain->name, printable(marker)));
    if (!toolchain->registry.empty() && std::ranges::count(detected.registries, toolchain->registry) == 0)
      detected.registries.push_back(toolchain->registry);
  }
  return detected;
}

}  // namespace

std::string as_toml(const AgentFlags& flags) {
  if (flags.preset.empty()) return "";
  std::string toml = fmt::format("workspace = {{}}\nagent.name = {}\n", toml_text(flags.preset));
  if (!flags.auth.empty()) toml += fmt::format("agent.auth = {}\n", toml_text(flags.auth));
  if (!flags.version.empty()) toml += fmt::format("agent.version = {}\n", toml_text(flags.version));
  if (!flags.brought.empty()) toml += fmt::format("agent.bring = {}\n", toml_list(flags.brought));
  return toml;
}

std::string project_environment(const spec::Spec& spec) {
  const Detected detected = detect_in(spec.workspace.value().path);
  std::string toml;
  Strings chosen;
  if (spec.image.has_debian_base() && spec.line_of("image.toolchains") == 0) {
    toml += fmt::format("image.toolchains = {}\n", toml_list(detected.toolchains));
    chosen.push_back(detected.reasons.empty()
                         ? "no toolchain, since no project file is known; --apt adds packages"
                         : fmt::format("toolchains: {}", fmt::join(detected.reasons, ", ")));
  }
  if (spec.line_of("registries") == 0 && !detected.registries.empty()) {
    toml += fmt::format("registries = {}\n", toml_list(detected.registries));
    chosen.push_back(fmt::format("registries, for downloads only: {}", fmt::join(detected.registries, ", ")));
  }
  if (!chosen.empty()) log::status("chosen from the project's files:\n{}", fmt::join(chosen, "\n"));
  return toml;
}

std::string agent_spec_text(const std::string& preset, const fs::path& folder) {
  const Detected detected = detect_in(folder);
  return fmt::format(R"(# `mcpsidecar agent {0}` reads this file, and `mcpsidecar check` shows what it allows.
capabilities = ["network"]
# Hosts that the agent's commands may reach. `mcpsidecar runs suggest` offers those that were refused.
allowed_domains = []
# For downloads only.
registries = {1}

[agent]
name = "{0}"

[workspace]
path = "."

[image]
toolchains = {2}
apt = []

[workload]
# Shell commands that run at each start, before the agent.
setup = []
)",
                     preset, toml_list(detected.registries), toml_list(detected.toolchains));
}

std::string resume_command(const RunArguments& arguments, const spec::Spec& spec) {
  if (!spec.agent || arguments.agent.preset.empty() || spec.agent->preset.resume.empty()) return "";
  const spec::AgentPreset& preset = spec.agent->preset;
  Strings words{"mcpsidecar", "agent",
                spec.agent->file.empty() ? preset.name : near_path(spec.agent->file).string()};
  if (!arguments.spec.empty() && near_path(arguments.spec) != kDefaultSpec)
    words.push_back(near_path(arguments.spec));
  if (arguments.name != preset.name) words.insert(words.end(), {"--name", arguments.name.value()});
  words.emplace_back("--");
  words.insert(words.end(), preset.resume.begin(), preset.resume.end());
  std::ranges::transform(words, words.begin(), shell_quote);
  return fmt::format("{}", fmt::join(words, " "));
}

int run_agent(RunArguments arguments, const HostArguments& host) {
  AgentFlags& agent = arguments.agent;
  const std::string name = spec::preset_name(agent.preset);
  if (agent.preset.ends_with(".toml")) agent.preset = fs::absolute(agent.preset);
  if (!arguments.spec.empty() && !arguments.spec.ends_with(".toml") && !fs::exists(arguments.spec))
    throw Error("read the spec", arguments.spec, "there is no such file",
                "the agent's own arguments, such as a prompt, go after `--`");
  // For Claude Code, -p is followed by a prompt.
  if (std::ranges::any_of(arguments.published,
                          [](const std::string& port) { return port.find_first_of("0123456789") != 0; }))
    throw Error("-p and --publish take a port", "the agent's own flags go after `--`, as in `-- -p PROMPT`");
  if (!arguments.continued.empty() && !agent.disposable)
    throw Error("a named sandbox keeps its files without --continue",
                "the agent's own flags go after `--`, such as one that resumes its conversation");
  const bool is_disposable =
      agent.disposable || !arguments.replay.empty() || arguments.test_sandbox || arguments.keep_container;
  if (!is_disposable && !arguments.name) arguments.name = name;
  if (!arguments.name && (arguments.detach || arguments.no_sync || arguments.reset_flags))
    throw Error("--detach, --no-sync and --reset-flags need a named sandbox, and this one is disposable");
  if (!arguments.test_sandbox) arguments.command.insert(arguments.command.begin(), name);
  return run_workload(std::move(arguments), host);
}

}  // namespace mcpsidecar::cli
