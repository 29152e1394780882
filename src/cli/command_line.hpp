#pragma once

#include <CLI/CLI.hpp>

#include "mcpsidecar/cli/commands.hpp"
#include "mcpsidecar/cli/manual.hpp"

// The files that include this have names that sort together, so that a unity build compiles CLI11 once.
namespace mcpsidecar::cli {

inline const Strings kShells{"bash", "fish", "zsh"};
inline const Strings kTransports{"http", "streamable-http", "stdio"};
inline constexpr const char* kNamedGroup = "Named sandboxes";

// Declares the subcommands, and remembers which one to call.
class CommandLine {
 public:
  explicit CommandLine(std::string_view first_word = "");

  [[nodiscard]] std::vector<Help> all_help() const;

  // Prints what the last word could become.
  int complete(const Strings& words);

  int execute(Strings words);

 private:
  [[nodiscard]] Strings values_for(const std::string& word) const;

  CLI::App* command(CLI::App& parent, const std::string& name, const std::string& description,
                    std::function<int()> action);
  static void declare_spec(CLI::App* command, std::string& spec);
  static void declare_ca_bundle(CLI::App* command, std::string& file);
  static void declare_build(CLI::App* command, BuildArguments& build);
  static void declare_proxy(CLI::App* command, std::string& url);
  static CLI::Option* declare_conflicts(CLI::App* command, std::string& choice);
  void declare_yes(CLI::App* command);

  // For `run`, `agent` and `shell`.
  void declare_sandbox(CLI::App* command);
  void declare_name(CLI::App* command);
  CLI::App* named_command(const char* name, const char* description, std::function<int()> action,
                          const char* examples);
  void declare_exec();
  void declare_named();
  void declare_shell();
  void declare_runs();
  void declare_helpers();
  void declare_network(CLI::App* command);
  void declare_run();
  void declare_agent();
  // For `run` and `agent`.
  void declare_workload(CLI::App* command);
  void declare_test(CLI::App* run);
  void declare_check();
  void declare_init();
  void declare_lock();
  void declare_login();
  void declare_image();
  void declare_clean();
  void declare_sidecar();
  void declare_serve();

  CLI::App app_{"Runs an AI agent, or the code it writes, in a disposable Docker sandbox.", "mcpsidecar"};
  std::function<int()> action_;
  bool verbose_ = false;
  HostArguments host_;
  RunArguments run_;
  RunsArguments runs_;
  NamedArguments named_;
  // A template's name, or a shell's.
  std::string word_ = "workspace";
  std::string mcp_json_;
  std::string output_ = kDefaultSpec;
  int debian_ = spec::kDefaultDebian.number;
  bool check_lock_ = false;
  CheckArguments check_;
  LoginArguments login_;
  CleanArguments clean_;
  SidecarArguments sidecar_;
  ServeArguments serve_;
};

}  // namespace mcpsidecar::cli
