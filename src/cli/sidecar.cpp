#include <unistd.h>

#include <thread>

#include "mcpsidecar/base/cidr.hpp"
#include "mcpsidecar/base/interrupt.hpp"
#include "mcpsidecar/base/log.hpp"
#include "mcpsidecar/cli/commands.hpp"
#include "mcpsidecar/gateway/gateway.hpp"
#include "mcpsidecar/mcp/transports.hpp"
#include "mcpsidecar/policy/spec.hpp"
#include "mcpsidecar/record/standalone_log.hpp"

namespace mcpsidecar::cli {
namespace {

fs::path resources_for(const SidecarArguments& arguments) {
  const fs::path from_spec =
      arguments.spec.empty() ? fs::path() : policy::load_spec(arguments.spec).sidecar_resources.value;
  return arguments.resources.empty() ? from_spec : fs::path(arguments.resources);
}

mcp::HttpEndpoint endpoint_for(const SidecarArguments& arguments) {
  mcp::HttpEndpoint endpoint{.token = host_variable("MCP_SIDECAR_TOKEN").value_or("")};
  if (is_loopback(arguments.host)) return endpoint;
  if (endpoint.token.empty() && !arguments.no_auth) {
    throw Error("listen on", arguments.host, "anyone who reaches it could call its tools",
                "set MCP_SIDECAR_TOKEN to a bearer token, or add --no-auth");
  }
  endpoint.hosts = {"*"};
  return endpoint;
}

// A signal ends the sidecar at once. Calls that wait for an upstream aren't waited for, but they are audited.
[[noreturn]] void stop_at_signal(record::StandaloneLog& audit) {
  pollfd signaled{interrupt::fd(), POLLIN, 0};
  poll_until({&signaled, 1}, kNever);
  try {
    audit.close();
  } catch (const Error& error) {
    log::report(error);
  }
  ::_exit(0);
}

}  // namespace

int sidecar(const SidecarArguments& arguments) {
  const bool stdio = arguments.transport == "stdio";
  const policy::Catalogue catalogue = policy::load_catalogue(host_environment(), resources_for(arguments));
  const mcp::HttpEndpoint endpoint = stdio ? mcp::HttpEndpoint() : endpoint_for(arguments);

  const fs::path path =
      fs::absolute(arguments.audit_log.empty() ? state_directory("sidecar") / "tool-calls.jsonl"
                                               : fs::path(arguments.audit_log));
  make_directories(path.parent_path());
  // Shared with the thread that waits for a signal, which outlives this function.
  const auto audit = std::make_shared<record::StandaloneLog>(path);
  gateway::Gateway gateway(
      catalogue, trusted_certificates(arguments.ca_bundle),
      [&](std::string_view event, Json fields) { audit->append(event, std::move(fields)); });
  log::status("auditing to {}", path.string());
  interrupt::install();
  if (stdio) {
    std::thread([audit] { stop_at_signal(*audit); }).detach();
    mcp::serve_stdio(gateway, STDIN_FILENO, STDOUT_FILENO);
    return 0;
  }
  const http::Server server(
      {.host = arguments.host, .port = arguments.port, .max_body = mcp::kMaxRequestSize},
      mcp::http_handler(gateway, endpoint));
  log::status("serving MCP at http://{}/mcp", Authority{arguments.host, server.port()}.text());
  stop_at_signal(*audit);
}

}  // namespace mcpsidecar::cli
