#include <unistd.h>

#include <csignal>

#include "mcpsidecar/base/cidr.hpp"
#include "mcpsidecar/base/interrupt.hpp"
#include "mcpsidecar/base/log.hpp"
#include "mcpsidecar/cli/commands.hpp"
#include "mcpsidecar/gateway/gateway.hpp"
#include "mcpsidecar/mcp/transports.hpp"
#include "mcpsidecar/policy/spec.hpp"
#include "mcpsidecar/record/call_log.hpp"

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

void serve_http(gateway::Gateway& gateway, const SidecarArguments& arguments, mcp::HttpEndpoint endpoint) {
  interrupt::install();
  const http::Server server(
      {.host = arguments.host, .port = arguments.port, .max_body = mcp::kMaxRequestSize},
      mcp::http_handler(gateway, std::move(endpoint)));
  log::status("serving MCP at http://{}/mcp", Authority{arguments.host, server.port()}.text());
  pollfd interrupted{interrupt::fd(), POLLIN, 0};
  poll_until({&interrupted, 1}, kNever);
  // Calls in flight now get to finish. A second signal doesn't wait for them.
  for (const int number : {SIGINT, SIGTERM}) std::signal(number, SIG_DFL);
}

}  // namespace

int sidecar(const SidecarArguments& arguments) {
  const bool stdio = arguments.transport == "stdio";
  const policy::Catalogue catalogue = policy::load_catalogue(host_environment(), resources_for(arguments));
  const mcp::HttpEndpoint endpoint = stdio ? mcp::HttpEndpoint() : endpoint_for(arguments);

  const fs::path audit_log =
      fs::absolute(arguments.audit_log.empty() ? state_directory("sidecar") / "tool-calls.jsonl"
                                               : fs::path(arguments.audit_log));
  make_directories(audit_log.parent_path());
  record::CallLog calls(audit_log);
  record::Journal journal(audit_log.string() + ".events", [&](const Json& event) { calls.add(event); });
  gateway::Gateway gateway(
      catalogue, trusted_certificates(arguments.ca_bundle),
      [&](std::string_view event, Json fields) { journal.append(event, std::move(fields)); });
  log::status("auditing to {}", audit_log.string());
  stdio ? mcp::serve_stdio(gateway, STDIN_FILENO, STDOUT_FILENO) : serve_http(gateway, arguments, endpoint);
  return 0;
}

}  // namespace mcpsidecar::cli
