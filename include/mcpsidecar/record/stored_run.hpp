#pragma once

#include <nlohmann/json.hpp>

#include "mcpsidecar/base/files.hpp"
#include "mcpsidecar/base/json.hpp"

namespace mcpsidecar::record {

// A run directory, for reading.
struct StoredRun {
  // Throws if it is none.
  explicit StoredRun(const fs::path& run_directory);

  // In the names of its containers.
  [[nodiscard]] std::string id() const;

  fs::path directory;
  Json metadata;
};

// The run directories under a base directory, oldest first.
std::vector<fs::path> run_directories(const fs::path& base);

// `name` is a run's id, with or without "run-", or its folder. Empty and "latest" are the newest.
fs::path find_run(const fs::path& base, const std::string& name);

}  // namespace mcpsidecar::record
