#pragma once

#include <map>
#include <vector>

#include "mcpsidecar/base/json.hpp"

namespace mcpsidecar::sidecar {

// A model's request that its client run a tool.
struct ToolCall {
  std::string id;
  std::string name;
  // JSON, or any text for a tool that takes that.
  std::string arguments;
};

// The shell commands of a call, one to a line, or else the path or the pattern that it is about. Empty if its
// arguments have none of those.
std::string subject_of(const ToolCall& call);

// Finds the tool calls in one reply of Responses, Chat Completions or Messages.
class ToolCallReader {
 public:
  // Takes the whole reply, or the next event of its stream. Returns the calls that this completes.
  std::vector<ToolCall> read(const Json& message);

 private:
  void read_choice(const Json& choice, std::vector<ToolCall>& complete);
  void read_block_event(const Json& event, std::vector<ToolCall>& complete);
  void read_item(const Json& item, std::vector<ToolCall>& complete);
  // Null if there are too many.
  ToolCall* partial(const Json& choice, const Json& index);

  // The calls whose arguments are still arriving, by their choice and their index.
  std::map<std::pair<std::int64_t, std::int64_t>, ToolCall> partial_;
  Bytes partial_bytes_ = 0;
  // A stream of Responses has each item twice: when it is done, and in the last event.
  bool has_read_an_item_ = false;
};

}  // namespace mcpsidecar::sidecar
