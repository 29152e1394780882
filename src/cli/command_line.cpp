#include <algorithm>

#include <CLI/CLI.hpp>

#include "mcpsidecar/base/environment.hpp"
#include "mcpsidecar/base/interrupt.hpp"
#include "mcpsidecar/base/log.hpp"
#include "mcpsidecar/base/self.hpp"
#include "mcpsidecar/base/trust.hpp"
#include "mcpsidecar/cli/commands.hpp"
#include "mcpsidecar/demo/stand_ins.hpp"
#include "mcpsidecar/gateway/control.hpp"
#include "mcpsidecar/guest/files.hpp"
#include "mcpsidecar/guest/supervisor.hpp"
#include "mcpsidecar/link/files.hpp"
#include "mcpsidecar/record/outcome.hpp"
#include "mcpsidecar/run/canaries.hpp"
#include "mcpsidecar/run/verdict.hpp"

namespace mcpsidecar::cli {
namespace {

// Declares the subcommands, and remembers which one to call.
class CommandLine {
 public:
  CommandLine() {
    app_.set_version_flag("--version", fmt::format("mcpsidecar {}", version()));
    app_.add_flag("-v,--verbose", verbose_, "Show each Docker command, and all of a build's output");
    app_.add_option("--base-directory", host_.base_directory,
                    "Where run directories go (default: .docker_sandbox)")
        ->type_name("DIR");
    app_.require_subcommand(0, 1)->fallthrough();
    app_.footer(
        "Start with `mcpsidecar run --demo`, which needs no spec and no API key.\n"
        "`mcpsidecar --test-sandbox [SPEC]` probes the containment of a spec's sandbox.");
    declare_run();
    declare_check();
    declare_init();
    declare_lock();
    declare_image();
    declare_clean();
    declare_sidecar();
    declare_serve();
  }

  int execute(Strings words) {
    // What follows "--" is the workload's, and is never parsed.
    if (const auto dashes = std::ranges::find(words, "--"); dashes != words.end()) {
      run_.command.assign(dashes + 1, words.end());
      words.erase(dashes, words.end());
    }
    // On its own, --test-sandbox is short for `run --test-sandbox`.
    if (std::ranges::count(words, "--test-sandbox") != 0 && std::ranges::count(words, "run") == 0)
      words.insert(words.begin(), "run");
    std::ranges::reverse(words);
    try {
      app_.parse(words);
    } catch (const CLI::Success& request) {
      return app_.exit(request);
    } catch (const CLI::ParseError& failure) {
      const Strings extra = app_.remaining(true);
      const bool stray_word = app_.got_subcommand("run") && !extra.empty() && !extra.front().starts_with('-');
      const std::string command =
          app_.get_subcommands().empty() ? "" : app_.get_subcommands().front()->get_name() + " ";
      throw Error("", "", failure.what(),
                  stray_word
                      ? "a command goes after `--`"
                      : fmt::format("`mcpsidecar {}--help` lists the flags; limits and grants go in the spec",
                                    command));
    }
    if (!run_.command.empty() && !app_.got_subcommand("run"))
      throw Error("", "", "only `run` takes a command after `--`");
    if (!action_) {
      fmt::print(stderr, "{}", app_.help());
      return record::kOwnFailure;
    }
    if (verbose_) log::set_level(log::Level::kDebug);
    return action_();
  }

 private:
  CLI::App* command(CLI::App& parent, const std::string& name, const std::string& description,
                    std::function<int()> action) {
    return parent.add_subcommand(name, description)->callback([this, action = std::move(action)] {
      action_ = action;
    });
  }

  static void declare_spec(CLI::App* command, std::string& spec) {
    command->add_option("SPEC,--sandbox-spec", spec, fmt::format("The spec (default: ./{})", kDefaultSpec))
        ->type_name("FILE");
  }

  static void declare_ca_bundle(CLI::App* command, std::string& file) {
    command
        ->add_option("--ca-bundle", file, "Certificates to trust beside the host's (default: $SSL_CERT_FILE)")
        ->type_name("FILE");
  }

  static void declare_build(CLI::App* command, BuildArguments& build) {
    declare_ca_bundle(command, build.ca_bundle);
    command
        ->add_option("--build-network", build.build_network,
                     "The Docker network for image builds, such as host")
        ->type_name("NAME")
        ->envname("MCPSIDECAR_BUILD_NETWORK");
  }

  void declare_network(CLI::App* command) {
    command
        ->add_option("--egress-network", host_.egress_network,
                     "Put Squid's outer side on this Docker network")
        ->type_name("NAME");
    command->add_option("--dns", host_.resolvers, "A resolver for Squid, in place of the engine's")
        ->type_name("ADDRESS")
        ->allow_extra_args(false);
    command->add_option("--subnet-range", host_.subnet_range, "Where the run's /28 subnets are taken from")
        ->type_name("CIDR")
        ->envname("MCPSIDECAR_SUBNET_RANGE");
    declare_build(command, host_.build);
  }

  void declare_run() {
    auto* run = command(app_, "run", "Run the workload in a sandbox: run [SPEC] [-- COMMAND...]",
                        [this] { return run_workload(run_, host_); });
    declare_spec(run, run_.spec);
    auto* demo =
        run->add_flag("--demo", run_.demo, "Run the bundled agent against a scripted model, with no API key");
    run->footer("The flags of `mcpsidecar --help`, --base-directory and --verbose, work here too.");
    run->add_flag("--keep-container", run_.keep_container, "Leave the workload's stopped container");
    run->add_option("--fail-on", run_.fail_on,
                    "Exit with 125 if the workload succeeds, but one of these came about")
        ->delimiter(',')
        ->allow_extra_args(false)
        ->check(CLI::IsMember(run::fail_on_conditions()))
        ->type_name("LIST");
    declare_network(run);
    demo->excludes("--egress-network")->excludes("--dns");
    declare_test(run);
  }

  void declare_test(CLI::App* run) {
    run::TestOptions& test = run_.test;
    auto* probes =
        run->add_flag("--test-sandbox", run_.test_sandbox, "Run the probes in place of the workload")
            ->group("Probes")
            ->excludes("--fail-on");
    for (CLI::Option* option :
         {run->add_flag("--list-probes", test.every_probe, "Show a row for each probe"),
          run->add_flag("--compare-docker", test.compare, "Also run them under plain `docker run`"),
          run->add_flag("--serialize-evidence", test.serialize_evidence,
                        "Keep their evidence in report.json"),
          run->add_flag("--json", test.json, "Print report.json in place of the table"),
          run->add_option("--junit", test.junit, "Write a JUnit report")->type_name("FILE"),
          run->add_option("--baseline", test.baseline, "Show what has changed since this report.json")
              ->type_name("FILE")}) {
      option->needs(probes)->group("Probes");
    }
  }

  void declare_check() {
    auto* sub = command(app_, "check", "Validate a spec, and say what it allows and why. Needs no Docker",
                        [this] { return check(check_); });
    declare_spec(sub, check_.spec);
    sub->add_option("--emit", check_.emit, "Write the generated files here")->type_name("DIR");
    sub->add_flag("--json", check_.json, "Print JSON");
  }

  void declare_init() {
    auto* sub = command(app_, "init", "Start a spec", [this] { return init(mcp_json_, output_); });
    sub->add_option("--from-mcp-json", mcp_json_, "Import the mcpServers file of a desktop client")
        ->type_name("FILE")
        ->required();
    sub->add_option("-o,--output", output_, "The spec to write; - for stdout")
        ->type_name("FILE")
        ->capture_default_str();
  }

  void declare_lock() {
    auto* sub = command(app_, "lock", "Pin the tool definitions of a spec's MCP servers",
                        [this] { return write_lock(run_.spec, check_lock_, host_); });
    declare_spec(sub, run_.spec);
    sub->add_flag("--check", check_lock_, "Write nothing, and exit with 1 if the lock file is out of date");
    declare_network(sub);
  }

  void declare_image() {
    auto* image = app_.add_subcommand("image", "Make images ahead of a run")->require_subcommand(1);
    auto* build = command(*image, "build", "Build a spec's images, and print the workload's",
                          [this] { return image_build(run_.spec, host_.build); });
    declare_spec(build, run_.spec);
    declare_build(build, host_.build);
    command(*image, "pull", "Pull the default base, unless the engine has it", image_pull);
    declare_ca_bundle(command(*image, "bootstrap", "Make the default base with mmdebstrap, with no registry",
                              [this] { return image_bootstrap(host_.build); }),
                      host_.build.ca_bundle);
  }

  void declare_clean() {
    auto* sub = command(app_, "clean", "Remove the containers and networks of runs that have ended",
                        [this] { return clean(clean_); });
    sub->add_flag("--images", clean_.images, "Also remove the images and volumes that mcpsidecar built");
    sub->add_flag("--json", clean_.json, "Print JSON");
  }

  void declare_sidecar() {
    auto* sub = command(app_, "sidecar", "Serve the MCP sidecar on its own",
                        [this] { return sidecar(sidecar_, host_); });
    sub->add_option("--spec,--sandbox-spec", sidecar_.spec, "Serve this spec's [mcp] and [sidecar] tables")
        ->type_name("FILE");
    sub->add_option("--host", sidecar_.host, "The address to listen on")->capture_default_str();
    sub->add_option("--port", sidecar_.port, "The port; 0 picks a free one")->capture_default_str();
    sub->add_option("--transport", sidecar_.transport)
        ->check(CLI::IsMember({"streamable-http", "http", "stdio"}))
        ->capture_default_str();
    sub->add_option("--audit-log", sidecar_.audit_log, "Where calls are recorded")
        ->type_name("FILE")
        ->envname("MCP_SIDECAR_AUDIT_LOG_PATH");
    sub->add_option("--resources", sidecar_.resources, "Serve this folder's files as resources")
        ->check(CLI::ExistingDirectory);
    sub->add_flag("--no-auth", sidecar_.no_auth, "Listen beyond loopback without MCP_SIDECAR_TOKEN");
    declare_network(sub);
  }

  void declare_serve() {
    auto* sub = command(app_, "serve", "Serve sandboxes that run code, over MCP, REST and WebSocket",
                        [this] { return serve_sessions(serve_, host_); });
    sub->add_option("--config", serve_.config, "Settings, as YAML or JSON")->type_name("FILE");
    sub->add_option("--env-file", serve_.env_file,
                    "Settings, as NAME=VALUE lines (default over HTTP: ./.env)")
        ->type_name("FILE");
    sub->add_option("--transport", serve_.transport)
        ->check(CLI::IsMember({"http", "streamable-http", "stdio"}))
        ->capture_default_str();
    sub->add_option("--host", serve_.host, "The address to listen on (default: 127.0.0.1)");
    sub->add_option("--port", serve_.port, "The port; 0 picks a free one (default: 8080)");
    sub->add_option("--audit-log", serve_.audit_log, "Where sessions, commands and transfers are recorded")
        ->type_name("FILE");
    sub->add_option("--root", serve_.roots, "A folder that the MCP tools may copy from and to")
        ->check(CLI::ExistingDirectory)
        ->allow_extra_args(false);
    declare_network(sub);
  }

  CLI::App app_{"Runs an AI agent, or the code it writes, in a disposable Docker sandbox.", "mcpsidecar"};
  std::function<int()> action_;
  bool verbose_ = false;
  HostArguments host_;
  RunArguments run_;
  std::string mcp_json_;
  std::string output_ = kDefaultSpec;
  bool check_lock_ = false;
  CheckArguments check_;
  CleanArguments clean_;
  SidecarArguments sidecar_;
  ServeArguments serve_;
};

int dispatch(Strings words) {
  // The roles that this binary plays inside containers. They are no part of the interface.
  if (words == Strings{"internal-supervisor"}) return guest::supervise();
  if (!words.empty() && words[0] == link::files::kCommand)
    return guest::move_files({words.begin() + 1, words.end()});
  if (words == Strings{"internal-sidecar"}) return gateway::serve_in_sandbox();
  if (words == Strings{"internal-demo"}) return demo::serve_in_sandbox();
  if (words == Strings{"internal-canary"}) return run::serve_canary();
  if (words == Strings{"internal-outsider"}) return run::serve_outsider();
  if (!words.empty() && words[0] == "internal-probe")
    return probe::attempt_in_sandbox({words.begin() + 1, words.end()});
  if (!words.empty() && words[0] == "internal-probe-ran")
    return probe::report_that_it_ran({words.begin() + 1, words.end()});
  return CommandLine().execute(std::move(words));
}

}  // namespace

int main(int argc, char** argv) {
  prepare_process();
  try {
    return dispatch({argv + std::min(argc, 1), argv + argc});
  } catch (const interrupt::Interrupted&) {
    log::status("interrupted");
    return 128 + interrupt::signal_number();
  } catch (const std::exception& error) {
    log::report(error);
    return record::kOwnFailure;
  }
}

}  // namespace mcpsidecar::cli
