#include <fmt/format.h>

#include "mcpsidecar/base/interrupt.hpp"
#include "mcpsidecar/cli/commands.hpp"
#include "mcpsidecar/engine/docker_engine.hpp"
#include "mcpsidecar/engine/images.hpp"
#include "mcpsidecar/policy/policy.hpp"
#include "mcpsidecar/run/dockerfile.hpp"
#include "mcpsidecar/run/lease.hpp"

namespace mcpsidecar::cli {
namespace {

engine::BuildOptions begin(const BuildArguments& arguments) {
  interrupt::install();
  run::sweep_dead_runs(*engine::docker_engine());
  return {trusted_certificates(arguments.ca_bundle), arguments.build_network};
}

}  // namespace

int image_build(const std::string& spec, const BuildArguments& arguments) {
  const policy::Policy policy =
      policy::resolve(spec::load_spec(spec.empty() ? kDefaultSpec : spec), host_environment());
  const auto engine = engine::docker_engine(begin(arguments));
  run::build_dockerfiles(policy, *engine, run::Options().base_directory);
  fmt::print("{}\n", engine->prepare(policy).workload.name);
  return 0;
}

int image_pull(int debian) {
  const std::string base = spec::debian_release(debian).base();
  begin({});
  engine::ensure_base(base);
  fmt::print("{}\n", base);
  return 0;
}

int image_bootstrap(int debian, const BuildArguments& arguments) {
  const spec::DebianRelease& release = spec::debian_release(debian);
  const engine::BuildOptions options = begin(arguments);
  const engine::BuildLock lock(release.base());
  engine::bootstrap_debian(release, options);
  fmt::print("{}\n", release.base());
  return 0;
}

}  // namespace mcpsidecar::cli
