#pragma once

#include "mcpsidecar/base/environment.hpp"
#include "mcpsidecar/policy/egress.hpp"

namespace mcpsidecar::policy {

// A variable that a sandbox gets from the host. A policy holds its name, never its value.
struct HostVariable {
  std::string name;
  // Set only for a model's API key when the broker is off: the host variable that holds the key.
  std::string key_source;
};

// The environment of a sandbox's command.
struct Variables {
  Environment fixed;
  Grants<HostVariable> from_host;
};

// The services that a sandbox's variables point it at.
struct Reachable {
  bool proxy = false;
  bool mcp = false;
  // The APIs that the sandbox calls through the broker, and the model APIs that it calls directly.
  std::vector<spec::Api> brokered;
  std::vector<spec::Api> direct;
};

// The URL by which a sandbox reaches `path` of the sidecar.
std::string sidecar_url(const std::string& path);

// Throws if the spec sets a variable that the broker needs, or gives the sandbox a secret that the sidecar
// keeps from it.
Variables resolve_variables(const spec::Spec& spec, const Reachable& reachable, const Environment& of_agent);

}  // namespace mcpsidecar::policy
