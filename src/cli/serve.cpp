#include <unistd.h>

#include "mcpsidecar/base/interrupt.hpp"
#include "mcpsidecar/base/log.hpp"
#include "mcpsidecar/base/text.hpp"
#include "mcpsidecar/cli/commands.hpp"
#include "mcpsidecar/engine/kubernetes.hpp"
#include "mcpsidecar/run/lease.hpp"
#include "mcpsidecar/serve/documents.hpp"
#include "mcpsidecar/serve/replicas.hpp"
#include "mcpsidecar/serve/server.hpp"

namespace mcpsidecar::cli {
namespace {

std::string env_file_for(const ServeArguments& arguments) {
  // Over stdio the working directory is some project's, whose .env must not widen the sandbox.
  const bool usual =
      arguments.env_file.empty() && arguments.transport != "stdio" && fs::is_regular_file(".env");
  return usual ? ".env" : arguments.env_file;
}

serve::Config config_for(const ServeArguments& arguments, const std::string& env_file) {
  Environment variables = host_environment();
  // An empty one is unset, and must not hide the file's.
  std::erase_if(variables, [](const auto& variable) { return trim(variable.second).empty(); });
  if (!env_file.empty()) {
    log::status("reading {}", env_file);
    variables.merge(serve::parse_dotenv(read_file(env_file, kMiB), env_file, serve::variable_names()));
  }
  if (!arguments.engine.empty()) variables["SANDBOX_ENGINE"] = arguments.engine;
  serve::Config config = serve::load_config(arguments.config, variables);
  if (!arguments.host.empty()) config.host = arguments.host;
  config.port = arguments.port.value_or(config.port);
  if (!arguments.audit_log.empty()) config.audit_log = fs::absolute(arguments.audit_log);
  if (!arguments.roots.empty()) config.roots.emplace();
  for (const std::string& root : arguments.roots) {
    if (!fs::is_directory(root)) throw Error("", "--root", to_text(root) + " is not a folder");
    config.roots->push_back(fs::absolute(root));
  }
  return config;
}

}  // namespace

int serve_sessions(const ServeArguments& arguments, const HostArguments& host) {
  const std::string env_file = env_file_for(arguments);
  serve::ConfigSource source{{arguments.config, env_file}, [&] { return config_for(arguments, env_file); }};
  std::erase(source.files, fs::path());
  const serve::Config config = source.load();
  if (config.log_level != "info")
    log::set_level(config.log_level == "debug"   ? log::Level::kDebug
                   : config.log_level == "error" ? log::Level::kError
                                                 : log::Level::kWarning);
  // A bad value stops it here, and not at each session.
  log::debug("the engine gets {} for each step", format_duration(engine::step_timeout()));
  const std::string run_id = random_hex(serve::Replicas::kTagLength / 2);
  const auto serve_on = [&](runtime::HostOptions options) {
    options.container_runtime = host.runtime.empty() ? config.runtime : host.runtime;
    if (arguments.transport == "stdio")
      serve::serve_stdio(config, {run_id, std::move(options)});
    else
      serve::serve_http(config, source, {run_id, std::move(options)});
  };
  if (config.sessions.in_pods) {
    if (!host.egress_network.empty() || !host.resolvers.empty())
      throw Error("sessions on Kubernetes have no network", "leave out --egress-network and --dns");
    interrupt::install();
    serve_on({.engine = engine::kubernetes_engine(config.cluster, run_id)});
    return 0;
  }

  const run::Options options = options_for(host);
  interrupt::install();
  try {
    run::sweep_dead_runs(*options.engine);
  } catch (const Error& error) {
    log::warning("what earlier servers left couldn't be removed: {}", error.what());
  }

  run::Lease lease(run_id, {});
  serve_on(options);
  try {
    options.engine->remove_run(run_id);
    lease.release();
  } catch (const Error& error) {
    log::warning("the next start removes what is left: {}", error.what());
  }
  return 0;
}

}  // namespace mcpsidecar::cli
