#pragma once

#include "mcpsidecar/cli/commands.hpp"
#include "mcpsidecar/policy/policy.hpp"

namespace mcpsidecar::cli {

// The spec that a run uses when there is no spec file.
inline constexpr std::string_view kImpliedSpec = "[workspace]\npath = \".\"\n";

// A string, and a list of them, as TOML.
std::string toml_text(std::string_view value);
std::string toml_list(const Strings& values);

// What the flags add to a spec, as TOML.
std::string as_toml(const SpecFlags& flags);

// The spec that the arguments name or imply, with their flags added.
spec::Spec spec_for(const RunArguments& arguments);

// On a terminal, lists the access to the host that `policy` grants and asks for approval, unless the user has
// approved all of it before or gave --yes. Throws if the user declines.
void confirm_host_access(const policy::Policy& policy, const HostArguments& host);

}  // namespace mcpsidecar::cli
