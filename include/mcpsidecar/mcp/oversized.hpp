#pragma once

#include "mcpsidecar/base/json.hpp"

namespace mcpsidecar::mcp {

// Finds the id of a request that is too large to keep, so that the client can match the error to its call.
// Some clients write the id after the parameters.
class OversizedRequest {
 public:
  void feed(std::string_view bytes);
  // The JSON-RPC error for it. Its id is null if none was found.
  [[nodiscard]] Json error() const;

 private:
  // The start of the current top-level member.
  std::string member_;
  std::string id_member_;
  int depth_ = 0;
  bool in_string_ = false;
  bool is_escaped_ = false;
};

}  // namespace mcpsidecar::mcp
