#pragma once

#include "mcpsidecar/link/messages.hpp"
#include "mcpsidecar/record/run_record.hpp"

namespace mcpsidecar::run {

struct Summary {
  record::Ending ending;
  // How long the workload ran, if it did.
  std::optional<Milliseconds> duration;
  size_t output_files = 0;
  link::OutputReport output;
  std::optional<link::CheckReport> check;
  Strings waived;
  // The conditions of --fail-on that were met.
  Strings failed_on;
  // False where only MCP servers ran.
  bool has_workload = true;
  bool demo = false;
  bool probes = false;
  std::string kept_container;
};

// The closing lines on stderr.
void print_summary(const Summary& summary, const record::RunRecord& record);

}  // namespace mcpsidecar::run
