// Declares the commands that prepare or check a spec or the machine, and the servers.

#include "command_line.hpp"
#include "mcpsidecar/engine/engine.hpp"

namespace mcpsidecar::cli {

void CommandLine::declare_helpers() {
  auto* sub = command(app_, "doctor", "Check this machine, by starting a sandbox",
                      [this] { return doctor(check_.json, host_); });
  sub->add_flag("--json", check_.json, "Print JSON");
  declare_network(sub);
  command(app_, "schema", "Print a JSON Schema of the spec, for editors", print_schema)
      ->footer(
          "Example:\n  mcpsidecar schema > spec.schema.json     and start the spec with: #:schema "
          "./spec.schema.json");
  command(app_, "completion", "Print a shell's completion script", [this] { return print_completion(word_); })
      ->footer("Example:\n  source <(mcpsidecar completion bash)")
      ->add_option("SHELL", word_)
      ->required()
      ->check(CLI::IsMember(kShells));
}

void CommandLine::declare_check() {
  auto* sub = command(app_, "check", "Validate a spec, and say what it allows and why. Needs no Docker",
                      [this] { return check(check_); });
  declare_spec(sub, check_.spec);
  sub->footer("Examples:\n  mcpsidecar check\n  mcpsidecar check ci.toml --emit generated");
  sub->add_option("--emit", check_.emit, "Write the generated files here")->type_name("DIR");
  sub->add_option("--agent", check_.agent, "Check what `agent NAME` would do, with or without a spec")
      ->type_name("NAME");
  sub->add_flag("--json", check_.json, "Print JSON");
}

void CommandLine::declare_init() {
  auto* sub = command(app_, "init", "Start a spec", [this] {
    return mcp_json_.empty() ? init_template(word_, output_) : init(mcp_json_, output_);
  });
  sub->footer(
      fmt::format("Templates: {}\n\nExamples:\n  mcpsidecar init\n  mcpsidecar init node -o "
                  "demo/sandbox_spec.toml\n  mcpsidecar init --from-mcp-json .mcp.json",
                  fmt::join(template_names(), ", ")));
  auto* name = sub->add_option("TEMPLATE", word_, "An example or an agent, from the list below")
                   ->capture_default_str();
  sub->add_option("--from-mcp-json", mcp_json_, "Import a client's MCP servers: its JSON, or Codex's TOML")
      ->type_name("FILE")
      ->excludes(name);
  sub->add_option("-o,--output", output_, "The spec to write; - for stdout")
      ->type_name("FILE")
      ->capture_default_str();
}

void CommandLine::declare_lock() {
  auto* sub = command(app_, "lock", "Pin the tools and instructions of a spec's MCP servers",
                      [this] { return write_lock(run_.spec, check_lock_, host_); });
  declare_spec(sub, run_.spec);
  sub->add_flag("--check", check_lock_, "Write nothing, and exit with 1 if the lock file is out of date");
  declare_yes(sub);
  declare_network(sub);
}

void CommandLine::declare_login() {
  auto* login = command(app_, "login", "Log in to a remote MCP server of a spec, with OAuth",
                        [this] { return log_in(login_, host_.build); });
  auto* logout = command(app_, "logout", "Revoke that login, and forget it",
                         [this] { return log_out(login_, host_.build); });
  for (CLI::App* sub : {login, logout}) {
    sub->add_option("SERVER", login_.server, "Its name under [[mcp.servers]]")->required();
    sub->add_option("--spec", login_.spec, "The spec (default: sandbox_spec.toml)")->type_name("FILE");
    declare_ca_bundle(sub, host_.build.ca_bundle);
    declare_proxy(sub, host_.build.proxy);
  }
  login->footer("Example:\n  mcpsidecar login tracker");
  login->add_option("--scope", login_.scope, "More scopes to ask for, with spaces between them")
      ->type_name("TEXT");
  login
      ->add_option("--client-id", login_.client_id,
                   "An application that you registered. MCPSIDECAR_CLIENT_SECRET has its secret, if any")
      ->type_name("ID");
  login
      ->add_option("--port", login_.port,
                   "The port in the redirect, http://127.0.0.1:PORT/callback (default: a free one)")
      ->type_name("PORT");
  login->add_flag("--no-browser", login_.no_browser, "Only print the page's address");
}

void CommandLine::declare_image() {
  auto* image = app_.add_subcommand("image", "Make images ahead of a run")->require_subcommand(1);
  auto* build = command(*image, "build", "Build a spec's images, and print the workload's",
                        [this] { return image_build(run_.spec, host_.build); });
  declare_spec(build, run_.spec);
  declare_build(build, host_.build);
  auto* pull = command(*image, "pull", "Pull Debian's base image, unless the engine has it",
                       [this] { return image_pull(debian_); });
  auto* bootstrap = command(*image, "bootstrap", "Make that base with mmdebstrap, with no registry",
                            [this] { return image_bootstrap(debian_, host_.build); });
  for (CLI::App* sub : {pull, bootstrap})
    sub->add_option("--debian", debian_, "Debian's release")->type_name("12|13")->capture_default_str();
  declare_ca_bundle(bootstrap, host_.build.ca_bundle);
  declare_proxy(bootstrap, host_.build.proxy);
}

void CommandLine::declare_clean() {
  auto* sub = command(app_, "clean", "Remove the containers and networks of runs that have ended",
                      [this] { return clean(clean_); });
  sub->add_flag("--images", clean_.images,
                "Also remove the images that mcpsidecar built, and the volumes that hold its binary");
  sub->add_flag("--caches", clean_.caches,
                "Also remove the caches and kept home folders of the project in this folder");
  sub->add_flag("--json", clean_.json, "Print JSON");
}

void CommandLine::declare_sidecar() {
  auto* sub = command(app_, "sidecar", "Serve the MCP sidecar on its own",
                      [this] { return sidecar(sidecar_, host_); });
  sub->footer("Example:\n  mcpsidecar sidecar --spec sandbox_spec.toml --port 8000");
  sub->add_option("--spec,--sandbox-spec", sidecar_.spec, "Serve this spec's [mcp] and [sidecar] tables")
      ->type_name("FILE");
  sub->add_option("--host", sidecar_.host, "The address to listen on")->capture_default_str();
  sub->add_option("--port", sidecar_.port, "The port; 0 picks a free one")->capture_default_str();
  sub->add_option("--transport", sidecar_.transport, "How MCP clients connect")
      ->check(CLI::IsMember(kTransports))
      ->capture_default_str();
  sub->add_option("--audit-log", sidecar_.audit_log, "Where calls are recorded")
      ->type_name("FILE")
      ->envname("MCP_SIDECAR_AUDIT_LOG_PATH");
  sub->add_option("--resources", sidecar_.resources, "Serve this folder's files as resources")
      ->check(CLI::ExistingDirectory);
  sub->add_flag("--no-auth", sidecar_.no_auth, "Listen beyond loopback without MCP_SIDECAR_TOKEN");
  declare_yes(sub);
  declare_network(sub);
}

void CommandLine::declare_serve() {
  auto* sub = command(app_, "serve", "Serve sandboxes that run code, over REST, WebSocket, MCP and E2B's API",
                      [this] { return serve_sessions(serve_, host_); });
  sub->footer(
      "Examples:\n  mcpsidecar serve --port 8080\n  mcpsidecar serve --transport stdio --root ~/project\n"
      "  mcpsidecar serve --engine kubernetes --config serve.yaml");
  sub->add_option("--engine", serve_.engine, "Where sessions run (default: docker)")
      ->check(CLI::IsMember(engine::engine_names()));
  sub->add_option("--runtime", host_.runtime,
                  "Docker's runtime or a RuntimeClass, such as for gVisor or Kata")
      ->type_name("NAME");
  sub->add_option("--config", serve_.config, "Settings, as YAML or JSON")->type_name("FILE");
  sub->add_option("--env-file", serve_.env_file, "Settings, as NAME=VALUE lines (default over HTTP: ./.env)")
      ->type_name("FILE");
  sub->add_option("--transport", serve_.transport, "How MCP clients connect")
      ->check(CLI::IsMember(kTransports))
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

}  // namespace mcpsidecar::cli
