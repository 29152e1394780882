#include "mcpsidecar/cli/spec_source.hpp"

#include <fmt/format.h>
#include <unistd.h>

#include "mcpsidecar/base/embedded.hpp"
#include "mcpsidecar/base/log.hpp"
#include "mcpsidecar/cli/agent.hpp"
#include "mcpsidecar/crypto/hash.hpp"
#include "mcpsidecar/explain/host_access.hpp"
#include "mcpsidecar/oauth/store.hpp"
#include "mcpsidecar/terminal/terminal.hpp"

namespace mcpsidecar::cli {
namespace {

std::string mount_entry(const std::string& given) {
  const auto parts = split(given, ':');
  if (parts.size() < 2 || parts.size() > 3 || (parts.size() == 3 && parts[2] != "ro" && parts[2] != "rw"))
    throw Error("", "--mount " + given, "expected SOURCE:TARGET, or SOURCE:TARGET:rw");
  return fmt::format("[[mounts]]\nsource = {}\ntarget = {}\nread_only = {}\n",
                     toml_text(fs::absolute(parts[0]).string()), toml_text(parts[1]),
                     parts.size() == 2 || parts[2] == "ro");
}

spec::Spec spec_with_flags(const RunArguments& arguments, const spec::Flags& flags) {
  if (!arguments.spec.empty()) return spec::load_spec(arguments.spec, spec::Lock::kRead, flags);
  if (arguments.demo) return spec::parse_spec(embedded_file(kDefaultSpec), "the demo's spec", flags);
  const bool is_implied = (!arguments.command.empty() || arguments.name || !flags.agent.empty()) &&
                          !fs::exists(fs::symlink_status(kDefaultSpec));
  return is_implied ? spec::parse_spec(kImpliedSpec, kDefaultSpec, flags)
                    : spec::load_spec(kDefaultSpec, spec::Lock::kRead, flags);
}

}  // namespace

// A JSON string is also a valid TOML string, except that TOML needs DEL escaped.
std::string toml_text(std::string_view value) {
  std::string result;
  for (const char c : to_text(value)) result += c == '\x7f' ? "\\u007f" : std::string(1, c);
  return result;
}

std::string toml_list(const Strings& values) {
  std::string result;
  for (const std::string& value : values) result += (result.empty() ? "" : ", ") + toml_text(value);
  return "[" + result + "]";
}

std::string as_toml(const SpecFlags& flags) {
  Strings capabilities = flags.capabilities;
  if (!flags.domains.empty()) capabilities.emplace_back("network");
  std::string toml;
  if (!capabilities.empty()) toml += fmt::format("capabilities = {}\n", toml_list(capabilities));
  if (!flags.domains.empty()) toml += fmt::format("allowed_domains = {}\n", toml_list(flags.domains));
  if (!flags.image.empty()) toml += fmt::format("image.base = {}\n", toml_text(flags.image));
  if (!flags.dockerfile.empty())
    toml += fmt::format("image.dockerfile = {}\n", toml_text(fs::absolute(flags.dockerfile).string()));
  if (flags.debian) toml += fmt::format("image.debian = {}\n", *flags.debian);
  if (!flags.apt.empty()) toml += fmt::format("image.apt = {}\n", toml_list(flags.apt));
  if (!flags.pip.empty()) toml += fmt::format("image.pip = {}\n", toml_list(flags.pip));
  if (!flags.memory.empty()) toml += fmt::format("limits.memory = {}\n", toml_text(flags.memory));
  if (!flags.disk.empty()) toml += fmt::format("limits.disk = {}\n", toml_text(flags.disk));
  if (!flags.timeout.empty()) toml += fmt::format("limits.timeout = {}\n", toml_text(flags.timeout));
  if (!flags.workspace.empty())
    toml += fmt::format("workspace.path = {}\n", toml_text(fs::absolute(flags.workspace).string()));
  Environment variables;
  for (const std::string& given : flags.variables) {
    const auto [name, value] = split_once(given, '=');
    variables[std::string(name)] = contains(given, "=") ? "value = " + toml_text(value) : "from_host = true";
  }
  for (const auto& [name, rest] : variables)
    toml += fmt::format("[[environment_variables]]\nname = {}\n{}\n", toml_text(name), rest);
  for (const std::string& given : flags.mounts) toml += mount_entry(given);
  for (const std::uint16_t port : flags.host_ports)
    toml += fmt::format("[[host_services]]\nport = {}\n", port);
  return toml;
}

spec::Spec spec_for(const RunArguments& arguments) {
  spec::Flags flags{as_toml(arguments.flags), as_toml(arguments.agent)};
  spec::Spec spec = spec_with_flags(arguments, flags);
  const bool is_workspace_implied = spec.workspace && arguments.flags.workspace.empty() &&
                                    (spec.workspace->line == spec::kCommandLine || !fs::exists(spec.file));
  if (is_workspace_implied && is_within(real_path(host_variable("HOME").value_or("/")), spec.workspace->path))
    throw Error("copy", spec.workspace->path.string(), "your whole home folder would go in, with its keys",
                "run it in a project's folder, or name one with --workspace");
  if (arguments.agent.preset.empty()) return spec;
  flags.agent.insert(0, project_environment(spec));
  return spec_with_flags(arguments, flags);
}

void confirm_host_access(const policy::Policy& policy, const HostArguments& host) {
  if (host.yes || !terminal::has_terminal()) return;
  Strings reach = explain::host_access(policy);
  for (const auto& server :
       policy.spec.mcp ? policy.spec.mcp->servers : std::vector<spec::Catalogue::Server>()) {
    if (server.may_log_in && oauth::LoginFile::exists(server.remote.url))
      reach.push_back(fmt::format("your login to {} is used", server.remote.parsed().origin()));
  }
  const fs::path file =
      state_directory("approved") /
      sha256_hex((policy.spec.folder() / fs::path(policy.spec.file).filename()).string()).substr(0, 16);
  const std::string approved = try_read_file(file).value_or("");
  std::string lines = "\n";
  std::string question = fmt::format("{} reaches into this machine:\n", printable(policy.spec.file));
  bool any_new = false;
  for (const std::string& each : reach) {
    const std::string sentence = printable(each);
    const bool is_new = !contains(approved, "\n" + sentence + "\n");
    any_new |= is_new;
    lines += sentence + "\n";
    question += fmt::format("  {}{}\n", sentence, is_new && !approved.empty() ? "  (new)" : "");
  }
  if (!any_new) return;
  write_all(::isatty(STDERR_FILENO) != 0 ? STDERR_FILENO : STDIN_FILENO,
            "mcpsidecar: " + question + "Allow this? [y/N] ", "to the terminal");
  const std::string answer = lower(trim(read_some(STDIN_FILENO).value_or("")));
  if (answer != "y" && answer != "yes")
    throw Error("", policy.spec.file, "its reach was not allowed, so nothing ran",
                "--yes skips the question");
  write_file(file, lines);
}

}  // namespace mcpsidecar::cli
