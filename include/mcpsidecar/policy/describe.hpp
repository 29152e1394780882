#pragma once

#include <string>
#include <vector>

#include "mcpsidecar/base/files.hpp"
#include "mcpsidecar/base/json.hpp"
#include "mcpsidecar/policy/policy.hpp"

// A policy as people and programs read it.
namespace mcpsidecar::policy {

// One thing that is allowed or refused. `line` is 0 for a default.
struct Statement {
  std::string topic;
  std::string text;
  int line = 0;
  std::string reason;
};

std::vector<Statement> explain(const Policy& policy);
// The same, as `check --json` and allowed.json have it.
Json statements_of(const Policy& policy);
// Its parts for the sidecar.
std::vector<Statement> explain_mcp(const Policy& policy);
std::vector<Statement> explain_broker(const Policy& policy);

Strings waived_names(const Policy& policy);

// resolved-profile.json
Json resolved_profile(const Policy& policy);

// config.json, which the workload can read too.
Json workload_context(const Policy& policy);

// The files that follow from the policy alone, under their names in a run directory.
FileSet generated_files(const Policy& policy);

}  // namespace mcpsidecar::policy
