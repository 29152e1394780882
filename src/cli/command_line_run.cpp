// Declares the commands that start a sandbox, or reach into one.

#include "command_line.hpp"
#include "mcpsidecar/run/verdict.hpp"

namespace mcpsidecar::cli {

void CommandLine::declare_sandbox(CLI::App* command) {
  declare_spec(command, run_.spec);
  command
      ->add_option("--continue", run_.continued,
                   "Start from an earlier run's workspace and home (default: the latest)")
      ->type_name("[RUN]")
      ->expected(0, 1)
      ->default_str("latest");
  declare_conflicts(command, run_.conflicts);
  declare_name(command);
  command->add_flag("--no-setup", run_.no_setup, "Don't run the spec's setup commands");
  declare_yes(command);
  declare_network(command);
  command
      ->add_option("--runtime", host_.runtime,
                   "Docker's runtime for the workload, such as gVisor's or Kata's")
      ->type_name("NAME");
  SpecFlags& flags = run_.flags;
  for (CLI::Option* option :
       {command->add_option("--allow-domain", flags.domains, "A host that may be reached")
            ->type_name("HOST")
            ->delimiter(','),
        command->add_option("-e,--env", flags.variables, "A variable; without a value, the host's")
            ->type_name("NAME[=VALUE]"),
        command->add_option("--image", flags.image, "The base image")->type_name("NAME"),
        command->add_option("--dockerfile", flags.dockerfile, "A Dockerfile that builds the base image")
            ->type_name("FILE"),
        command->add_option("--debian", flags.debian, "Debian's release, in place of a base image")
            ->type_name("12|13"),
        command->add_option("--apt", flags.apt, "A Debian package to install")->type_name("PACKAGE"),
        command->add_option("--pip", flags.pip, "A Python package to install")->type_name("PACKAGE"),
        command->add_option("--capability", flags.capabilities, "A capability, such as network")
            ->type_name("NAME")
            ->delimiter(','),
        command->add_option("--workspace", flags.workspace, "The folder to work on a copy of")
            ->type_name("DIR"),
        command->add_option("--mount", flags.mounts, "A file or folder of the host")
            ->type_name("SOURCE:TARGET[:rw]"),
        command->add_option("--host-port", flags.host_ports, "A port of the host's loopback")
            ->type_name("PORT"),
        command->add_option("--memory", flags.memory, "The memory limit, such as 4g")->type_name("SIZE"),
        command->add_option("--disk", flags.disk, "The size of the work folder, such as 8g")
            ->type_name("SIZE"),
        command->add_option("--timeout", flags.timeout, "The time limit, such as 10m, or none")
            ->type_name("TIME")}) {
    option->allow_extra_args(false)->group("Added to the spec");
  }
}

void CommandLine::declare_name(CLI::App* command) {
  CLI::Option* name = command
                          ->add_option("--name", run_.name,
                                       "Keep the work folder and home under this name, or start it again")
                          ->type_name("NAME")
                          ->excludes("--continue")
                          ->group(kNamedGroup);
  command->add_flag("--no-sync", run_.no_sync, "Don't bring in this folder's changes")
      ->needs(name)
      ->excludes("--conflicts")
      ->group(kNamedGroup);
  command->add_flag("--reset-flags", run_.reset_flags, "Forget the flags of earlier starts")
      ->needs(name)
      ->group(kNamedGroup);
  command->add_option("-p,--publish", run_.published, "A port of the sandbox, on this machine's loopback")
      ->type_name("[HOST_PORT:]PORT")
      ->allow_extra_args(false);
}

CLI::App* CommandLine::named_command(const char* name, const char* description, std::function<int()> action,
                                     const char* examples) {
  auto* sub =
      command(app_, name, description, std::move(action))->footer(fmt::format("Examples:\n{}", examples));
  sub->add_option("NAME", named_.name, "The sandbox's name")->required();
  return sub;
}

void CommandLine::declare_exec() {
  auto* exec = named_command(
      "exec", "Run another command in a running sandbox: exec NAME -- COMMAND...",
      [this] { return execute_in_sandbox(named_, run_.command); },
      "  mcpsidecar exec dev -- git status\n  mcpsidecar shell --name dev");
  exec->add_option("COMMAND", named_.values, "It goes after --");
  exec->add_flag("--no-tty", named_.no_terminal, "Give the command no terminal, even if stdin is one");
}

void CommandLine::declare_named() {
  auto* list = command(app_, "ps", "List this project's named sandboxes, with what each was refused lately",
                       [this] { return list_sandboxes(named_); });
  list->add_flag("-a,--all", named_.all, "List those of every project");
  named_command(
      "attach", "Return to a detached sandbox's terminal. Ctrl-\\ leaves it",
      [this] { return attach_to_sandbox(named_); }, "  mcpsidecar attach dev");
  declare_exec();
  auto* allow = named_command(
      "allow", "Let a running sandbox reach another host", [this] { return allow_hosts(named_); },
      "  mcpsidecar allow dev pypi.org files.pythonhosted.org\n  mcpsidecar allow dev github.com:22 --save");
  allow->add_option("HOST", named_.values, "As in allowed_domains")->required()->delimiter(',');
  allow->add_flag("--save", named_.save, "Also add it to the spec");
  auto* publish = named_command(
      "publish", "Put a running sandbox's port on this machine's loopback",
      [this] { return publish_ports(named_); },
      "  mcpsidecar publish dev 3000\n  mcpsidecar publish dev 8080:3000");
  publish->add_option("PORT", named_.values, "[HOST_PORT:]PORT; a host port of 0 is any free one")
      ->required();
  auto* stop = named_command(
      "stop", "Stop a named sandbox, and keep its files", [this] { return stop_sandbox(named_); },
      "  mcpsidecar stop dev");
  auto* remove = named_command(
      "rm", "Delete a named sandbox and its files", [this] { return remove_sandbox(named_, host_); },
      "  mcpsidecar rm dev");
  remove->add_flag("-f,--force", named_.force, "Even if it is running, or has unapplied work");
  for (CLI::App* sub : {list, allow, publish, stop, remove})
    sub->add_flag("--json", named_.json, "Print JSON");
}

void CommandLine::declare_shell() {
  auto* shell = command(app_, "shell", "Open a shell in the spec's sandbox",
                        [this] { return open_shell(run_, host_); });
  declare_sandbox(shell);
  shell->footer(
      "Examples:\n  mcpsidecar shell\n  mcpsidecar shell --continue      look around in what the latest "
      "run left");
}

void CommandLine::declare_run() {
  auto* run = command(app_, "run", "Run the workload in a sandbox: run [SPEC] [-- COMMAND...]",
                      [this] { return run_workload(run_, host_); });
  declare_workload(run);
  run->get_option("--detach")->needs("--name");
  auto* demo = run->add_flag("--demo", run_.demo,
                             "Use a scripted model, with no API key. Without a spec, run the bundled agent");
  run->footer(
      "With no spec, a command works on a copy of this folder, with git and no network.\n"
      "--base-directory and --verbose work here too.\n\nExamples:\n"
      "  mcpsidecar run\n"
      "  mcpsidecar run --allow-domain pypi.org,files.pythonhosted.org -- sh -c 'pip install pytest && "
      "pytest'\n"
      "  mcpsidecar run --continue -- pytest\n"
      "  mcpsidecar run --name dev --detach --publish 8000 -- python -m http.server\n"
      "  mcpsidecar run --host-port 5432 --env PGPASSWORD --apt postgresql-client -- psql -h localhost");
  demo->excludes("--egress-network")->excludes("--dns")->excludes("--name");
}

void CommandLine::declare_agent() {
  auto* sub =
      command(app_, "agent", "Run a coding agent on a copy of this folder: agent NAME [-- ARGUMENT...]",
              [this] { return run_agent(run_, host_); });
  AgentFlags& agent = run_.agent;
  sub->add_option("NAME", agent.preset, "claude, codex, aider, or a preset of your own")->required();
  sub->add_option("--auth", agent.auth, "api_key, which the broker holds, or login, for a subscription")
      ->type_name("KIND");
  sub->add_option("--agent-version", agent.version, "The version of the agent's package")
      ->type_name("VERSION");
  sub->add_option("--bring", agent.brought, "One of your own files for the agent, such as CLAUDE.md")
      ->type_name("NAME")
      ->delimiter(',')
      ->allow_extra_args(false);
  declare_workload(sub);
  sub->add_flag("--disposable", agent.disposable, "Use a fresh sandbox with no name")
      ->excludes("--name")
      ->group(kNamedGroup);
  // Its sandbox has a name by default.
  for (const char* flag : {"--no-sync", "--reset-flags"})
    sub->get_option(flag)->remove_needs(sub->get_option("--name"));
  sub->footer(
      "The sandbox is named after the agent, and keeps its files. It needs ANTHROPIC_API_KEY or "
      "OPENAI_API_KEY,\n"
      "which stays outside it. The toolchain follows from the project's files.\n\nExamples:\n"
      "  mcpsidecar agent claude\n"
      "  mcpsidecar agent claude -- -p \"Fix the failing test\"\n"
      "  mcpsidecar agent codex -- exec \"Fix the failing test\"\n"
      "  mcpsidecar agent claude --auth login --bring CLAUDE.md\n"
      "  mcpsidecar runs diff claude");
}

void CommandLine::declare_workload(CLI::App* command) {
  declare_sandbox(command);
  command->add_flag("--no-tty", run_.no_terminal, "Give the workload no terminal, even if stdin is one");
  command->add_flag("-d,--detach", run_.detach, "Leave it running in the background")->group(kNamedGroup);
  command->add_flag("--timings", run_.timings, "Show how long each phase took");
  command->add_flag("--keep-container", run_.keep_container, "Leave the workload's stopped container");
  command
      ->add_option("--fail-on", run_.fail_on,
                   "Exit with 125 if the workload succeeds, but one of these conditions was met")
      ->delimiter(',')
      ->allow_extra_args(false)
      ->check(CLI::IsMember(run::fail_on_conditions()))
      ->type_name("LIST");

  command->add_flag("--record", run_.record, "Keep the exchanges with models, APIs and MCP servers");
  command
      ->add_option("--replay", run_.replay,
                   "Answer from a run's recording, or a copy of that file: no egress, key or upstream")
      ->type_name("RUN|FILE")
      ->excludes("--record")
      ->check(
          [](const std::string& name) { return name.empty() ? "it needs a run, a file or `latest`" : ""; });
  command
      ->add_option("--replay-ignore", run_.replay_ignore, "A JSON member or query parameter that may differ")
      ->type_name("NAME")
      ->delimiter(',')
      ->allow_extra_args(false)
      ->needs("--replay");
  declare_test(command);
  for (const char* flag : {"--replay", "--test-sandbox", "--keep-container"})
    command->get_option("--name")->excludes(flag);
  command->get_option("--publish")->excludes("--test-sandbox");
}

void CommandLine::declare_test(CLI::App* run) {
  selftest::TestOptions& test = run_.test;
  auto* probes = run->add_flag("--test-sandbox", run_.test_sandbox, "Run the probes in place of the workload")
                     ->group("Probes")
                     ->excludes("--fail-on")
                     ->excludes("--record")
                     ->excludes("--replay")
                     ->excludes("--continue");
  for (CLI::Option* option :
       {run->add_flag("--list-probes", test.every_probe, "Show a row for each probe"),
        run->add_flag("--compare-docker", test.compare, "Also run them under plain `docker run`"),
        run->add_flag("--serialize-evidence", test.serialize_evidence, "Keep their evidence in report.json"),
        run->add_flag("--json", test.json, "Print report.json in place of the table"),
        run->add_option("--junit", test.junit, "Write a JUnit report")->type_name("FILE"),
        run->add_option("--baseline", test.baseline, "Show what has changed since this report.json")
            ->type_name("FILE")}) {
    option->needs(probes)->group("Probes");
  }
}

}  // namespace mcpsidecar::cli
