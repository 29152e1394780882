#include "mcpsidecar/serve/server.hpp"

#include <fmt/format.h>
#include <poll.h>
#include <sys/resource.h>
#include <unistd.h>

#include <thread>

#include "mcpsidecar/base/interrupt.hpp"
#include "mcpsidecar/base/log.hpp"
#include "mcpsidecar/mcp/server_transports.hpp"
#include "mcpsidecar/serve/router.hpp"

namespace mcpsidecar::serve {
namespace {

using namespace std::chrono_literals;

// Each session takes some eight descriptors.
void raise_descriptor_limit() {
  rlimit limit{};
  ::getrlimit(RLIMIT_NOFILE, &limit);
  limit.rlim_cur = std::max(limit.rlim_cur, std::min<rlim_t>(limit.rlim_max, 65536));
  ::setrlimit(RLIMIT_NOFILE, &limit);
}

// Returns false at the deadline.
bool await_signal(int also, Deadline deadline) {
  std::array<pollfd, 2> fds{{{interrupt::fd(), POLLIN, 0}, {also, POLLIN, 0}}};
  return poll_until(fds, deadline);
}

void reload_until_signal(ConfigWatch& watch, Core& core, Clients& clients) {
  while (!await_signal(-1, Clock::now() + 1s)) {
    const auto next = watch.poll();
    if (!next) continue;
    try {
      core.reload(*next);
      clients.set_tokens(*next);
      log::status("reloaded the tokens, templates and limits; any other setting needs a restart");
    } catch (const std::exception& error) {
      log::report(error);
    }
  }
}

// Waits for what is running. After that, a client whose session is still there has a moment to download its
// results. A second signal ends the wait.
void drain(const Config& config, const session::Manager& manager, const std::function<bool()>& idle) {
  constexpr auto kTimeToDownload = 3s;
  if (!idle()) log::status("waiting up to {} for what is running", format_duration(config.drain));
  Deadline last_busy;
  for (const Deadline end = Clock::now() + config.drain; Clock::now() < end && interrupt::count() < 2;) {
    if (!idle())
      last_busy = Clock::now();
    else if (manager.count() == 0 || Clock::now() - last_busy > kTimeToDownload)
      return;
    std::this_thread::sleep_for(20ms);
  }
}

void check_snapshot_folder(const Config& config) {
  if (!config.snapshot_folder.empty() && is_under_roots(config, config.snapshot_folder))
    throw Error("keep snapshots in", config.snapshot_folder.string(),
                "it is under a root, where every client could read them");
}

}  // namespace

void serve_http(const Config& config, const ConfigSource& source, session::Host host) {
  check_snapshot_folder(config);
  if (config.tokens.empty() && !is_loopback(config.host))
    throw Error("listen on", config.host, "anyone who reaches it could run code",
                "set MCP_AUTH_TOKEN to a bearer token");
  if (config.tokens.empty())
    log::warning("no token is set, so every user of this machine can run code here; MCP_AUTH_TOKEN sets one");
  // Anyone who reaches the port can open connections, so an idle one always makes way. Each takes some 100
  // KiB with TLS.
  http::ServerOptions options{.host = config.host,
                              .port = config.port,
                              .max_buffered = 256 * kMiB,
                              .max_requests = 1024,
                              .max_connections = config.tls_key.empty() ? 8192U : 2048U,
                              .replace_after = 0ms,
                              .takes_encoded_body = Router::takes_encoded_body,
                              .streams_bodies = true};
  if (!config.tls_key.empty()) options.tls = {read_file(config.tls_certificate), read_file(config.tls_key)};
  raise_descriptor_limit();
  ConfigWatch watch(config, source);
  Replicas replicas(host.run_id, config.peers);
  Core core(config, std::move(host));
  Clients clients(config, core.manager);
  Router router(core, clients, replicas);
  options.on_rejected = [&](const http::Request& /*request*/, const RequestError& error) {
    core.metrics.refused(std::to_string(error.status));
  };
  auto server = std::make_unique<http::Server>(
      options, [&](const http::Request& request) { return router.handle(request); });
  clients.set_port(server->port());
  log::status("serving at {}://{}", options.tls ? "https" : "http",
              Authority{config.host, server->port()}.text());

  reload_until_signal(watch, core, clients);
  router.draining = true;
  drain(config, core.manager, [&] { return router.open_requests == 0 && core.manager.busy() == 0; });
  core.manager.close();
  server.reset();
  core.record_stop();
}

void serve_stdio(const Config& config, session::Host host) {
  // The thread that reads stdin can't be stopped, so it shares all that it uses.
  struct Shared {
    Shared(const Config& config, session::Host host)
        : core(config, std::move(host)),
          tools(core.manager, {"stdio", config.sessions}, config.roots.value_or(default_roots())) {}

    // A desktop client may start it in /.
    static std::vector<fs::path> default_roots() {
      return fs::current_path() == "/" ? std::vector<fs::path>() : std::vector{fs::current_path()};
    }

    Core core;
    session::Tools tools;
    Event input_ended;
  };
  raise_descriptor_limit();
  const auto shared = std::make_shared<Shared>(config, std::move(host));
  std::thread([shared] {
    mcp::serve_stdio(shared->tools, STDIN_FILENO, STDOUT_FILENO);
    shared->input_ended.set();
  }).detach();
  await_signal(shared->input_ended.fd(), kNever);
  shared->tools.refuse_new_calls();
  drain(config, shared->core.manager, [&] { return shared->tools.open_calls() == 0; });
  shared->core.manager.close();
  // Calls end soon after their sessions, unless they are writing to a client that doesn't read.
  const Timeout timeout = Timeout::of(5s);
  while (shared->tools.open_calls() != 0 && timeout.sleep(20ms)) {
  }
  shared->core.record_stop();
}

}  // namespace mcpsidecar::serve
