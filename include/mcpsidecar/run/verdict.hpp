#pragma once

#include "mcpsidecar/record/run_record.hpp"
#include "mcpsidecar/run/summary.hpp"

namespace mcpsidecar::run {

// What --fail-on takes.
const Strings& fail_on_conditions();

// Turns a workload's success into a failure if one of `conditions` came about.
void apply_fail_on(const Strings& conditions, const record::RunRecord& record, Summary& summary);

}  // namespace mcpsidecar::run
