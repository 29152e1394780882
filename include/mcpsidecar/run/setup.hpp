#pragma once

#include "mcpsidecar/run/run_containers.hpp"

namespace mcpsidecar::run {

// The last steps before the workload starts: writes an agent's files to home, and runs the commands of
// `setup` under [workload]. Their output goes to stderr and to setup.txt. Throws if one fails.
void set_up(RunContainers& containers, const policy::Policy& policy, const SandboxInputs& inputs);

}  // namespace mcpsidecar::run
