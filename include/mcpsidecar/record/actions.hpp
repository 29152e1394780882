#pragma once

#include "mcpsidecar/base/json.hpp"

// The texts of an action's events. A long one keeps its start and its end. The sidecar cuts it once, far from
// both, and the host cuts it again after it has masked its secrets. So no cut leaves a part of a secret.
namespace mcpsidecar::record {

// For the sidecar. Sets `name`, and `name`_length to the length of all of `text`.
void set_action_text(Json& fields, const std::string& name, std::string_view text);
// For the host.
void shorten_action_texts(Json& fields);

// How an entry of actions.jsonl ended: "exit 1", "error", "no result" or "done".
std::string action_outcome(const Json& action);

}  // namespace mcpsidecar::record
