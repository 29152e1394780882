#pragma once

#include "mcpsidecar/report/digest.hpp"

namespace mcpsidecar::report {

// One HTML page that needs nothing else. The arguments are those of digest_of.
std::string page_of(const record::StoredRun& run, const std::optional<PublicKey>& key);

}  // namespace mcpsidecar::report
