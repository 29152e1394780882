#pragma once

#include "mcpsidecar/cli/commands.hpp"

namespace mcpsidecar::cli {

// What `agent` adds to a spec, as TOML. Empty for any other command.
std::string as_toml(const AgentFlags& flags);

// The toolchains and registries that the files of the spec's workspace call for, as TOML, but for what the
// spec states itself. Tells the user what was chosen.
std::string project_environment(const spec::Spec& spec);

// A spec for `folder` with which `run` does what `agent` does with none.
std::string agent_spec_text(const std::string& preset, const fs::path& folder);

// The command that resumes the conversation of a named sandbox's agent. Empty if there is none.
std::string resume_command(const RunArguments& arguments, const spec::Spec& spec);

}  // namespace mcpsidecar::cli
