#pragma once

#include "mcpsidecar/session/manager.hpp"

namespace mcpsidecar::session {

// Runs a command to its end with `input` on its stdin. The result has its ending, and the start of its
// output.
Json run_whole(Session& session, const Command& command, std::string_view input, Bytes max_output,
               const std::stop_token& stop);

// A command's result for a model to read: its output, and how it failed if it did.
std::string as_text(const Json& result);

// The tool of this name. `arguments` fit its schema.
Json run_code(Manager& manager, const Owner& owner, const Json& arguments, const std::stop_token& stop);

// Less than a client of the REST routes gets, since it goes into a model's context.
inline constexpr Bytes kMaxToolOutput = 64 * kKiB;

}  // namespace mcpsidecar::session
