#include "mcpsidecar/base/environment.hpp"
#include "mcpsidecar/base/trust.hpp"
#include "mcpsidecar/cli/commands.hpp"

namespace mcpsidecar::cli {

std::string trusted_certificates(const std::string& flag) {
  const auto file = flag.empty() ? host_variable("SSL_CERT_FILE") : flag;
  return load_ca_bundle(file ? std::optional<fs::path>(*file) : std::nullopt);
}

run::Options options_for(const HostArguments& arguments, const fs::path& default_base) {
  run::Options options{
      .base_directory = arguments.base_directory.empty() ? default_base : fs::path(arguments.base_directory),
      .ca_bundle_pem = trusted_certificates(arguments.build.ca_bundle),
      .build_network = arguments.build.build_network,
      .egress_network = arguments.egress_network};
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

}  // namespace mcpsidecar::cli
