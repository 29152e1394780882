#include "mcpsidecar/run/run.hpp"

#include "mcpsidecar/base/embedded.hpp"
#include "mcpsidecar/base/interrupt.hpp"
#include "mcpsidecar/base/log.hpp"
#include "mcpsidecar/cli/commands.hpp"

namespace mcpsidecar::cli {
namespace {

policy::Spec spec_for(const RunArguments& arguments) {
  if (!arguments.spec.empty()) return policy::load_spec(arguments.spec);
  return arguments.demo ? policy::parse_spec(embedded_file(kDefaultSpec), "the demo's spec")
                        : policy::load_spec(kDefaultSpec);
}

run::Options options_for(const RunArguments& arguments) {
  run::Options options{.base_directory = arguments.base_directory,
                       .ca_bundle_pem = trusted_certificates(arguments.build.ca_bundle),
                       .build_network = arguments.build.build_network,
                       .egress_network = arguments.egress_network,
                       .keep_container = arguments.keep_container,
                       .demo = arguments.demo};
  for (const std::string& resolver : arguments.resolvers) {
    const auto address = Cidr::parse(resolver);
    if (!address || !address->is_single()) throw Error("", "--dns " + resolver, "expected an IP address");
    options.resolvers.push_back(address->address());
  }
  if (!arguments.subnet_range.empty()) {
    options.subnet_range = Cidr::parse(arguments.subnet_range);
    if (!options.subnet_range || !options.subnet_range->is_ipv4() || options.subnet_range->length() > 28) {
      throw Error("", "--subnet-range " + arguments.subnet_range, "expected an IPv4 range of at least a /28",
                  "write 10.99.0.0/16");
    }
  }
  return options;
}

}  // namespace

int run_workload(const RunArguments& arguments) {
  if (arguments.test_sandbox && (arguments.demo || !arguments.command.empty() ||
                                 !arguments.egress_network.empty() || !arguments.resolvers.empty())) {
    throw Error("", "--test-sandbox", "it runs its own probes against its own canaries",
                "leave out the command, --demo, --egress-network and --dns");
  }
  // Stand-ins answer for the default upstream, whatever the host's variables say.
  const bool stand_ins = arguments.demo || arguments.test_sandbox;
  const policy::Policy policy =
      policy::resolve(spec_for(arguments), stand_ins ? Environment() : host_environment(), arguments.command);
  const run::Options options = options_for(arguments);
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
