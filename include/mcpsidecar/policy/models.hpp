#pragma once

#include "mcpsidecar/base/environment.hpp"
#include "mcpsidecar/spec/spec.hpp"

namespace mcpsidecar::policy {

// The model APIs that a spec uses, by its agent, its capabilities or its [model] table, whether the broker
// serves them or not.
std::vector<spec::Api> model_apis(const spec::Spec& spec, const Environment& host);

// The entry of [[environment_variables]] with this name, or null.
const spec::Stated<spec::SpecVariable>* stated_variable(const spec::Spec& spec, const std::string& name);

}  // namespace mcpsidecar::policy
