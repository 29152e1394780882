#pragma once

#include <map>
#include <mutex>

#include "mcpsidecar/sidecar/audit.hpp"
#include "mcpsidecar/sidecar/tool_call_reader.hpp"

namespace mcpsidecar::sidecar {

// Records what an agent does with its tools, as its conversation shows it. A call comes from the model's
// reply, and its result from a later request. Each method throws mcp::RpcError if a record can't be stored.
// Safe to share between threads.
class ActionLog {
 public:
  explicit ActionLog(const Recorder& recorder) : recorder_(recorder) {}

  // Call before the client gets the end of `call`.
  void record_call(const ToolCall& call);
  // Results of calls that this run didn't record, as in a resumed conversation, are passed over.
  void record_results(const Json& request);

 private:
  struct Open {
    // The `call` of its two events.
    std::string event_id;
    Deadline started;
  };

  const Recorder& recorder_;
  std::mutex mutex_;
  // By the hash of the model's id for the call.
  std::map<std::string, Open> open_;
};

}  // namespace mcpsidecar::sidecar
