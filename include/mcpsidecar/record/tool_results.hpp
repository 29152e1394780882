#pragma once

#include <optional>

#include <nlohmann/json.hpp>

#include "mcpsidecar/base/json.hpp"

// The results that an agent sends its model, in Responses, Chat Completions and Messages.
namespace mcpsidecar::record {

struct ToolResult {
  // The id that the model gave the call.
  std::string id;
  std::string text;
  // Set if the result states one in a form that is known. Of several, the first that isn't 0.
  std::optional<std::int64_t> exit_code;
  bool failed = false;
};

// The id of the call that `item` answers. Empty if it is no tool result.
std::string answered_call(const Json& item);
ToolResult read_tool_result(const Json& item);

// Calls `visit` with each tool result in the body of a model request, oldest first. `Body` is Json, with or
// without const.
template <typename Body, typename Visit>
void for_each_tool_result(Body& parent, const Visit& visit) {
  for (const char* key : {"input", "messages", "content"}) {
    if (!member(parent, key).is_array()) continue;
    for (auto& item : parent[key]) {
      if (answered_call(item).empty())
        for_each_tool_result(item, visit);
      else
        visit(item);
    }
  }
}

}  // namespace mcpsidecar::record
