#include <fmt/format.h>
#include <fmt/ranges.h>
#include <unistd.h>

#include <ranges>
#include <utility>

#include <nlohmann/json.hpp>

#include "mcpsidecar/base/log.hpp"
#include "mcpsidecar/cli/commands.hpp"
#include "mcpsidecar/cli/spec_source.hpp"
#include "mcpsidecar/engine/mirrors.hpp"
#include "mcpsidecar/explain/explain.hpp"
#include "mcpsidecar/explain/warnings.hpp"
#include "mcpsidecar/generate/image.hpp"
#include "mcpsidecar/generate/record_files.hpp"
#include "mcpsidecar/generate/squid.hpp"

namespace mcpsidecar::cli {
namespace {

void emit(const policy::Policy& policy, const fs::path& folder) {
  FileSet files = generate::generated_files(policy);
  files.merge(generate::workload_recipe(policy.spec).files);
  // A run picks its own subnet.
  const generate::Addresses addresses = policy.has_internal_network()
                                            ? generate::Addresses{Cidr::of("10.213.0.0/28")}
                                            : generate::Addresses::on_loopback();
  if (policy.egress) files["squid.conf"] = generate::squid_conf(*policy.egress, addresses, {});
  // The marker lets a later --emit replace these files, and no others.
  const std::string marker = ".mcpsidecar-emitted";
  std::string ours = try_read_file(folder / marker).value_or("\n");
  for (const auto& [name, content] : files) {
    if (contains(ours, "\n" + name + "\n")) continue;
    if (fs::exists(fs::symlink_status(folder / name)))
      throw Error("write", (folder / name).string(), "--emit didn't make the file that is there",
                  "name a new folder");
    ours += name + "\n";
  }
  log::status("writing {} to {}", fmt::join(std::views::keys(files), ", "), folder.string());
  files[marker] = ours;
  write_files(folder, files);
}

std::string as_text(const std::string& file, const std::vector<explain::Statement>& statements) {
  const bool is_implied = !fs::exists(file);
  std::string text =
      fmt::format("{} {}.\n", printable(file),
                  is_implied ? "doesn't exist, so only the agent's defaults apply" : "is valid");
  std::string topic;
  for (const auto& statement : statements) {
    if (std::exchange(topic, statement.topic) != statement.topic) text += fmt::format("\n{}\n", topic);
    text += fmt::format("  {:<68}  {}\n", printable(statement.text),
                        statement.line <= 0 || is_implied
                            ? statement.reason
                            : fmt::format("line {}: {}", statement.line, statement.reason));
  }
  return text;
}

std::string as_json(const policy::Policy& policy) {
  return to_document({{"spec", policy.spec.file},
                      {"resolved", generate::resolved_profile(policy)},
                      {"statements", explain::statements_of(policy)},
                      {"warnings", explain::warnings(policy)}});
}

}  // namespace

int check(const CheckArguments& arguments) {
  const std::string preset =
      arguments.agent.ends_with(".toml") ? fs::absolute(arguments.agent).string() : arguments.agent;
  RunArguments of_agent;
  of_agent.spec = arguments.spec;
  of_agent.agent.preset = preset;
  const spec::Spec spec = preset.empty()
                              ? spec::load_spec(arguments.spec.empty() ? kDefaultSpec : arguments.spec)
                              : spec_for(of_agent);
  const policy::Policy policy = policy::resolve(spec, engine::with_mirror_settings(spec, host_environment()));
  for (const std::string& warning : explain::warnings(policy)) log::warning("{}", warning);
  if (!arguments.emit.empty()) emit(policy, arguments.emit);

  write_all(STDOUT_FILENO,
            arguments.json ? as_json(policy) : as_text(policy.spec.file, explain::explain(policy)),
            "to stdout");
  return 0;
}

}  // namespace mcpsidecar::cli
