#pragma once

#include "mcpsidecar/spec/agent_preset.hpp"

namespace mcpsidecar::link {

// `internal-home HOME` runs in a sandbox as an ordinary command, and writes the files that its stdin encodes.
inline constexpr std::string_view kHomeCommand = "internal-home";

std::string encode_home_files(const std::vector<spec::HomeFile>& files);
std::vector<spec::HomeFile> decode_home_files(std::string_view bytes);

}  // namespace mcpsidecar::link
