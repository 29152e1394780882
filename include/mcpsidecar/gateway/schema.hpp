#pragma once

#include <memory>
#include <optional>
#include <string>

#include "mcpsidecar/base/json.hpp"

namespace mcpsidecar::gateway {

// A JSON Schema, parsed once.
class Schema {
 public:
  explicit Schema(const Json& schema);

  // The first way in which `value` breaks it, in words that a model can act on.
  [[nodiscard]] std::optional<std::string> objection(const Json& value) const;

 private:
  struct Parsed;
  std::shared_ptr<Parsed> parsed_;
};

}  // namespace mcpsidecar::gateway
