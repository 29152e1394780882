#pragma once

#include <nlohmann/json.hpp>

#include "mcpsidecar/base/json.hpp"
#include "mcpsidecar/policy/catalogue.hpp"

namespace mcpsidecar::gateway {

// A local file as an MCP resource: its entry in the list, and its contents.
Json file_entry(const std::string& uri, const policy::Catalogue::File& file);
Json file_contents(const std::string& uri, const policy::Catalogue::File& file);

}  // namespace mcpsidecar::gateway
