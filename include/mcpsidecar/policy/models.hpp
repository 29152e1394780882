#pragma once

#include "mcpsidecar/base/environment.hpp"
#include "mcpsidecar/policy/spec.hpp"

namespace mcpsidecar::policy {

// The model APIs that a spec uses, by its capabilities or its [model] table, whether the broker serves them
// or not.
std::vector<Api> model_apis(const Spec& spec, const Environment& host);

// The entry of [[environment_variables]] with this name, or null.
const Stated<SpecVariable>* stated_variable(const Spec& spec, const std::string& name);

}  // namespace mcpsidecar::policy
