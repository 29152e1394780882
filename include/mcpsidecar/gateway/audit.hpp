#pragma once

#include <atomic>
#include <functional>
#include <string>
#include <string_view>

#include "mcpsidecar/base/fd.hpp"
#include "mcpsidecar/base/hash.hpp"
#include "mcpsidecar/base/json.hpp"

namespace mcpsidecar::gateway {

// Returns once the event is in the journal, and throws if it isn't.
using Recorder = std::function<void(std::string_view event, Json fields)>;

// One call's two records. The constructor stores the intent, so a call that can't be recorded is never made.
class AuditedCall {
 public:
  // `type` is "tool" or "resource". Each method throws mcp::RpcError if its record can't be stored.
  AuditedCall(const Recorder& recorder, const std::string& type, const std::string& name,
              const Json& arguments);

  void succeeded(std::string_view result) const;
  void failed(std::string_view error_type, std::string_view error) const;

 private:
  void finish(Json fields) const;

  const Recorder& recorder_;
  std::string id_ = random_hex(8);
  Deadline started_ = Clock::now();
};

}  // namespace mcpsidecar::gateway
