#include "command_line.hpp"

#include <algorithm>

#include "mcpsidecar/base/log.hpp"
#include "mcpsidecar/base/self.hpp"
#include "mcpsidecar/record/outcome.hpp"

namespace mcpsidecar::cli {

CommandLine::CommandLine(std::string_view first_word) {
  app_.set_version_flag("--version", fmt::format("mcpsidecar {} (commit {})", version(), commit()));
  app_.add_flag("-v,--verbose", verbose_, "Show each Docker command, and all of a build's output");
  app_.add_option("--base-directory", host_.base_directory,
                  "Where run directories go (default: .docker_sandbox)")
      ->type_name("DIR");
  app_.require_subcommand(0, 1)->fallthrough();
  // Declaring every command would take an eighth of the time of `exec`.
  if (first_word == "exec") {
    declare_exec();
    return;
  }
  declare_agent();
  declare_run();
  declare_shell();
  declare_named();
  declare_runs();
  declare_check();
  declare_init();
  declare_lock();
  declare_login();
  declare_image();
  declare_clean();
  declare_sidecar();
  declare_serve();
  declare_helpers();
  // Last, or the subcommands would inherit it.
  app_.footer(
      "Examples:\n"
      "  mcpsidecar agent claude          Claude Code on a copy of this folder; also codex and aider\n"
      "  mcpsidecar run --demo            an agent and a scripted model, with no spec and no API key\n"
      "  mcpsidecar run -- make test      a command on a copy of this folder, with no network\n"
      "  mcpsidecar runs diff             what it changed; `runs apply` brings that back\n"
      "  mcpsidecar runs report           all that it did, as one HTML page\n"
      "  mcpsidecar shell --name dev      a sandbox that keeps its files; `ps` lists those\n"
      "  mcpsidecar init                  start a spec\n"
      "  mcpsidecar --test-sandbox        probe the containment of a spec's sandbox");
}

int CommandLine::execute(Strings words) {
  // What follows "--" is the workload's, and is never parsed.
  if (const auto dashes = std::ranges::find(words, "--"); dashes != words.end()) {
    run_.command.assign(dashes + 1, words.end());
    words.erase(dashes, words.end());
  }
  // On its own, --test-sandbox is short for `run --test-sandbox`.
  if (std::ranges::count(words, "--test-sandbox") != 0 && std::ranges::count(words, "run") == 0 &&
      words.front() != "agent")
    words.insert(words.begin(), "run");
  const auto is_given = [this](const char* name) {
    return std::ranges::count(app_.get_subcommands(), name, &CLI::App::get_name) != 0;
  };
  std::ranges::reverse(words);
  try {
    app_.parse(words);
  } catch (const CLI::Success& request) {
    return app_.exit(request);
  } catch (const CLI::ParseError& failure) {
    const Strings extra = app_.remaining(true);
    const bool stray_word = is_given("run") && !extra.empty() && !extra.front().starts_with('-');
    const std::string command =
        app_.get_subcommands().empty() ? "" : app_.get_subcommands().front()->get_name() + " ";
    if (is_given("agent"))
      throw Error(failure.what(),
                  "the agent's own arguments go after `--`, and `mcpsidecar agent --help` lists ours");
    throw Error(
        failure.what(),
        stray_word
            ? "a command goes after `--`"
            : fmt::format("`mcpsidecar {}--help` lists the flags; other limits and grants go in the spec",
                          command));
  }
  if (is_given("runs")) std::ranges::move(std::exchange(run_.command, {}), std::back_inserter(runs_.paths));
  if (!run_.command.empty() && !is_given("run") && !is_given("exec") && !is_given("agent"))
    throw Error("only `run`, `agent`, `exec` and `runs` take arguments after `--`");
  if (!action_) {
    fmt::print(stderr, "{}", app_.help());
    return record::kOwnFailure;
  }
  if (verbose_) log::set_level(log::Level::kDebug);
  adopt_proxy(host_.build.proxy);
  return action_();
}

CLI::App* CommandLine::command(CLI::App& parent, const std::string& name, const std::string& description,
                               std::function<int()> action) {
  return parent.add_subcommand(name, description)->callback([this, action = std::move(action)] {
    action_ = action;
  });
}

void CommandLine::declare_spec(CLI::App* command, std::string& spec) {
  command->add_option("SPEC,--sandbox-spec", spec, fmt::format("The spec (default: ./{})", kDefaultSpec))
      ->type_name("FILE");
}

void CommandLine::declare_ca_bundle(CLI::App* command, std::string& file) {
  command
      ->add_option("--ca-bundle", file, "Certificates to trust beside the host's (default: $SSL_CERT_FILE)")
      ->type_name("FILE");
}

void CommandLine::declare_build(CLI::App* command, BuildArguments& build) {
  declare_ca_bundle(command, build.ca_bundle);
  command
      ->add_option("--build-network", build.build_network,
                   "The Docker network for image builds, such as host")
      ->type_name("NAME")
      ->envname("MCPSIDECAR_BUILD_NETWORK");
  declare_proxy(command, build.proxy);
}

void CommandLine::declare_proxy(CLI::App* command, std::string& url) {
  command->add_option("--proxy", url, "Your network's HTTP proxy, or none (default: $HTTPS_PROXY)")
      ->type_name("URL");
}

CLI::Option* CommandLine::declare_conflicts(CLI::App* command, std::string& choice) {
  return command
      ->add_option("--conflicts", choice,
                   "Where both sides changed the same thing: mark both, or take one (default: stop)")
      ->check(CLI::IsMember(kConflictChoices));
}

void CommandLine::declare_yes(CLI::App* command) {
  command->add_flag("-y,--yes", host_.yes, "Don't ask about what the spec reaches on this machine");
}

void CommandLine::declare_network(CLI::App* command) {
  command
      ->add_option("--egress-network", host_.egress_network, "Put Squid's outer side on this Docker network")
      ->type_name("NAME");
  command->add_option("--dns", host_.resolvers, "A resolver for Squid, in place of the engine's")
      ->type_name("ADDRESS")
      ->allow_extra_args(false);
  command->add_option("--subnet-range", host_.subnet_range, "Where the run's /28 subnets are taken from")
      ->type_name("CIDR")
      ->envname("MCPSIDECAR_SUBNET_RANGE");
  declare_build(command, host_.build);
}

int print_manual() {
  fmt::print("{}", manual_page(CommandLine().all_help()));
  return 0;
}

int execute(Strings words) {
  CommandLine line(words.empty() ? "" : words.front());
  return line.execute(std::move(words));
}

int complete(const Strings& words) { return CommandLine().complete(words); }

}  // namespace mcpsidecar::cli
