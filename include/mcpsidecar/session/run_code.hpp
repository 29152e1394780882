#pragma once

#include "mcpsidecar/session/manager.hpp"

namespace mcpsidecar::session {

// A command's result for a model to read: its output, and how it failed if it did.
std::string as_text(const Json& result);

// A tool's argument that is a number of seconds, if it was given.
std::optional<Milliseconds> seconds_argument(const Json& arguments, const char* key);

// Implements the MCP tool `run_code`. `arguments` must already be valid for the tool's schema.
Json run_code(Manager& manager, const Owner& owner, const Json& arguments, const std::stop_token& stop);

// Lower than the REST API's output limit, because a tool's output goes into a model's context.
inline constexpr Bytes kMaxToolOutput = 64 * kKiB;

}  // namespace mcpsidecar::session
