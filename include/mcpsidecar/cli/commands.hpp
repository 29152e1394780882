#pragma once

#include <unistd.h>

#include <cstdint>
#include <optional>
#include <string>

#include "mcpsidecar/base/text.hpp"
#include "mcpsidecar/selftest/test_sandbox.hpp"
#include "mcpsidecar/workspace/merge.hpp"

// Each subcommand: its arguments, and a function that returns the exit code.
namespace mcpsidecar::cli {

inline constexpr const char* kDefaultSpec = "sandbox_spec.toml";

inline void print(std::string_view text) { write_all(STDOUT_FILENO, text, "to stdout"); }

// Prints JSON in ASCII, so that no control character reaches a terminal.
void print_json(const Json& value);

// The values of --conflicts, which on_conflict() converts. Without the flag, a conflict stops the command.
inline const Strings kConflictChoices{"markers", "host", "sandbox"};
workspace::OnConflict on_conflict(const std::string& flag);

// For the commands that fetch packages.
struct BuildArguments {
  std::string ca_bundle;
  std::string build_network;
  std::string proxy;
};

// Exports --proxy in this process's environment, where builds and HTTP clients look for it.
void adopt_proxy(const std::string& flag);

// For the commands that start sandboxes.
struct HostArguments {
  BuildArguments build;
  // Empty for the command's own default.
  std::string base_directory;
  std::string egress_network;
  Strings resolvers;
  std::string subnet_range;
  std::string runtime;
  bool yes = false;

  [[nodiscard]] fs::path base() const {
    return base_directory.empty() ? run::Options().base_directory : fs::path(base_directory);
  }
};
run::Options options_for(const HostArguments& arguments,
                         const fs::path& default_base = run::Options().base_directory);

struct SpecFlags {
  Strings capabilities;
  Strings domains;
  Strings variables;
  Strings mounts;
  std::vector<std::uint16_t> host_ports;
  Strings apt;
  Strings pip;
  std::string image;
  std::string dockerfile;
  std::optional<int> debian;
  std::string memory;
  std::string disk;
  std::string timeout;
  std::string workspace;
};

// What `agent` takes beyond the flags of `run`.
struct AgentFlags {
  // A preset's name or path. Empty for any other command.
  std::string preset;
  std::string auth;
  std::string version;
  Strings brought;
  bool disposable = false;
};

struct RunArguments {
  SpecFlags flags;
  AgentFlags agent;
  // Set by --name, even to an empty string.
  std::optional<std::string> name;
  bool detach = false;
  bool no_sync = false;
  bool no_setup = false;
  bool reset_flags = false;
  Strings published;
  // Whether `command` is the shell of `mcpsidecar shell`, which a named sandbox doesn't remember.
  bool is_shell = false;
  std::string continued;
  std::string conflicts;
  bool no_terminal = false;
  std::string spec;
  Strings command;
  Strings fail_on;
  bool record = false;
  bool timings = false;
  std::string replay;
  Strings replay_ignore;
  bool keep_container = false;
  bool demo = false;
  bool test_sandbox = false;
  selftest::TestOptions test;
};
int run_workload(RunArguments arguments, HostArguments host);

int run_agent(RunArguments arguments, const HostArguments& host);
int open_shell(RunArguments arguments, const HostArguments& host);

// For the commands that work on a named sandbox.
struct NamedArguments {
  std::string name;
  // Hosts, or ports.
  Strings values;
  bool all = false;
  bool force = false;
  bool save = false;
  bool no_terminal = false;
  bool json = false;
};
int list_sandboxes(const NamedArguments& arguments);
int stop_sandbox(const NamedArguments& arguments);
int remove_sandbox(const NamedArguments& arguments, const HostArguments& host);
int attach_to_sandbox(const NamedArguments& arguments);
int execute_in_sandbox(const NamedArguments& arguments, const Strings& command);
int allow_hosts(const NamedArguments& arguments);
int publish_ports(const NamedArguments& arguments);

struct RunsArguments {
  std::string run;
  Strings paths;
  Strings only;
  std::string into;
  std::string branch;
  std::string from;
  std::optional<std::string> commit_message;
  std::string conflicts;
  std::string key;
  std::string output;
  std::string older_than;
  std::optional<std::uint32_t> keep;
  bool dry_run = false;
  bool markdown = false;
  bool allow_flagged = false;
  bool again = false;
  bool keep_unapplied = false;
  bool stat = false;
  bool json = false;
  bool write = false;
};
int runs_list(const RunsArguments& arguments, const HostArguments& host);
int runs_show(const RunsArguments& arguments, const HostArguments& host);
int runs_report(const RunsArguments& arguments, const HostArguments& host);
int runs_verify(const RunsArguments& arguments, const HostArguments& host);
int runs_key();
int runs_prune(const RunsArguments& arguments, const HostArguments& host);
int runs_diff(const RunsArguments& arguments, const HostArguments& host);
int runs_apply(const RunsArguments& arguments, const HostArguments& host);
int runs_suggest(const RunsArguments& arguments, const HostArguments& host);

int doctor(bool json, const HostArguments& host);
int print_schema();
int print_manual();
int print_completion(const std::string& shell);

Strings template_names();
int init_template(const std::string& name, const std::string& output);
int write_lock(const std::string& spec, bool check_only, const HostArguments& host);

int init(const std::string& mcp_json, const std::string& output);

struct CheckArguments {
  std::string spec;
  std::string emit;
  std::string agent;
  bool json = false;
};
int check(const CheckArguments& arguments);

struct LoginArguments {
  std::string server;
  std::string spec;
  std::string client_id;
  std::string scope;
  std::uint16_t port = 0;
  bool no_browser = false;
};
int log_in(const LoginArguments& arguments, const BuildArguments& network);
int log_out(const LoginArguments& arguments, const BuildArguments& network);

int image_build(const std::string& spec, const BuildArguments& arguments);
int image_pull(int debian);
int image_bootstrap(int debian, const BuildArguments& arguments);

struct CleanArguments {
  bool images = false;
  bool caches = false;
  bool json = false;
};
int clean(const CleanArguments& arguments);

struct SidecarArguments {
  std::string spec;
  std::string host = "127.0.0.1";
  std::uint16_t port = 8000;
  std::string transport = "streamable-http";
  std::string audit_log;
  std::string resources;
  bool no_auth = false;
};
int sidecar(const SidecarArguments& arguments, const HostArguments& host);

struct ServeArguments {
  std::string config;
  std::string env_file;
  std::string engine;
  std::string transport = "http";
  std::string host;
  std::optional<std::uint16_t> port;
  std::string audit_log;
  Strings roots;
};
int serve_sessions(const ServeArguments& arguments, const HostArguments& host);

// The host's certificates, with those of --ca-bundle or else SSL_CERT_FILE.
std::string trusted_certificates(const std::string& flag);

// In both, `words` are the arguments after the program's name. execute() runs the command, and complete()
// prints the shell completions of the last word.
int execute(Strings words);
int complete(const Strings& words);

// Threads may outlive this call, so the process must then exit without running destructors.
int main(int argc, char** argv);

}  // namespace mcpsidecar::cli
