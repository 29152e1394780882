#pragma once

#include "mcpsidecar/cli/commands.hpp"
#include "mcpsidecar/policy/policy.hpp"

namespace mcpsidecar::cli {

// The spec of a run that has no file.
inline constexpr std::string_view kImpliedSpec = "[workspace]\npath = \".\"\n";

// What the flags add to a spec, as TOML.
std::string as_toml(const SpecFlags& flags);

// On a terminal, shows what `policy` gets of the host if any of that is new, and asks. Throws on a no.
void ask_about_reach(const policy::Policy& policy, const HostArguments& host);

}  // namespace mcpsidecar::cli
