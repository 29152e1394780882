#pragma once

#include <map>
#include <optional>
#include <string>

namespace mcpsidecar {

using Environment = std::map<std::string, std::string>;

Environment host_environment();

// A variable of this process. An empty one counts as unset.
std::optional<std::string> host_variable(const std::string& name);

}  // namespace mcpsidecar
