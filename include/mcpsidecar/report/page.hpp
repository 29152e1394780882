#pragma once

#include "mcpsidecar/report/digest.hpp"

namespace mcpsidecar::report {

// Where a run's page goes, unless the user says. The run's own folder is sealed.
inline fs::path page_beside(const fs::path& run) {
  return run.parent_path() / "reports" / (run.filename().string() + ".html");
}

// One HTML page that needs nothing else. The arguments are those of digest_of.
std::string page_of(const record::StoredRun& run, const std::optional<PublicKey>& key);

}  // namespace mcpsidecar::report
