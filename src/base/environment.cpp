#include "mcpsidecar/base/environment.hpp"

#include <unistd.h>

#include <cstdlib>

#include "mcpsidecar/base/text.hpp"

namespace mcpsidecar {

Environment host_environment() {
  Environment variables;
  for (char* const* entry = environ; *entry != nullptr; ++entry) variables.emplace(split_once(*entry, '='));
  return variables;
}

std::optional<std::string> host_variable(const std::string& name) {
  const char* value = std::getenv(name.c_str());
  if (value == nullptr || *value == '\0') return std::nullopt;
  return value;
}

}  // namespace mcpsidecar
