#pragma once

#include <optional>

#include "mcpsidecar/policy/catalogue.hpp"
#include "mcpsidecar/policy/confinement.hpp"
#include "mcpsidecar/policy/egress.hpp"
#include "mcpsidecar/policy/image.hpp"
#include "mcpsidecar/policy/spec.hpp"

namespace mcpsidecar::policy {

// A variable that the workload gets from the host. A policy holds its name, never its value.
struct HostVariable {
  std::string name;
  bool is_api_key = false;
};

// All that a spec resolves to.
struct Policy {
  Spec spec;

  // Empty where the spec has no command and can't run the bundled agent.
  Strings command;
  bool bundled_agent = false;
  std::string working_directory;
  Environment environment;
  Grants<HostVariable> host_variables;

  ImageRecipe image;
  Confinement confinement;
  // Present with `network`, and with `mcp_client`.
  std::optional<Egress> egress;
  std::optional<Catalogue> catalogue;

  [[nodiscard]] bool python_guard() const { return spec.profile.value == Profile::kLocked; }
};

// `command`, if it isn't empty, replaces the spec's.
Policy resolve(Spec spec, const Environment& host, const Strings& command = {});

// The workload's variables, over those of its image. Throws if the host lacks one that the policy passes on.
Environment workload_environment(const Policy& policy, const Environment& host);

}  // namespace mcpsidecar::policy
