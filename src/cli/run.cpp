#include "mcpsidecar/run/run.hpp"

#include <algorithm>

#include "mcpsidecar/base/embedded.hpp"
#include "mcpsidecar/base/interrupt.hpp"
#include "mcpsidecar/base/log.hpp"
#include "mcpsidecar/cli/commands.hpp"
#include "mcpsidecar/policy/lock.hpp"

namespace mcpsidecar::cli {
namespace {

policy::Spec spec_for(const RunArguments& arguments) {
  if (!arguments.spec.empty()) return policy::load_spec(arguments.spec);
  return arguments.demo ? policy::parse_spec(embedded_file(kDefaultSpec), "the demo's spec")
                        : policy::load_spec(kDefaultSpec);
}

}  // namespace

int run_workload(const RunArguments& arguments, const HostArguments& host) {
  if (arguments.test_sandbox && (arguments.demo || !arguments.command.empty() ||
                                 !host.egress_network.empty() || !host.resolvers.empty())) {
    throw Error("", "--test-sandbox", "it runs its own probes against its own canaries",
                "leave out the command, --demo, --egress-network and --dns");
  }
  // Stand-ins answer for the default upstream, whatever the host's variables say.
  const bool stand_ins = arguments.demo || arguments.test_sandbox;
  const policy::Policy policy =
      policy::resolve(spec_for(arguments), stand_ins ? Environment() : host_environment(), arguments.command);
  run::Options options = options_for(host);
  options.fail_on = arguments.fail_on;
  options.keep_container = arguments.keep_container;
  options.demo = arguments.demo;
  if (std::ranges::count(options.fail_on, "lock-drift") != 0 && policy.spec.mcp &&
      !policy.spec.mcp->servers.empty() && policy.spec.mcp->lock.empty())
    log::warning("there is no {}, so no tool can drift from it; `mcpsidecar lock` writes one",
                 policy::lock_path(policy.spec.file).string());
  if (options.demo && !policy.egress)
    throw Error("", policy.spec.file, R"(--demo needs the capability "network")");
  if (!policy.egress && !(options.egress_network.empty() && options.resolvers.empty()))
    log::warning(R"(the spec has no "network", so --egress-network and --dns do nothing)");
  if (options.demo) {
    log::status(
        "demo: the agent, its SDK, the sidecar and Squid are real. The model is a script and the "
        "documentation\n"
        "server is a stand-in, both on a network with no way out. No key is used.");
  }
  interrupt::install();
  return arguments.test_sandbox ? run::test_sandbox(policy, options, arguments.test)
                                : run::perform(policy, options);
}

}  // namespace mcpsidecar::cli
