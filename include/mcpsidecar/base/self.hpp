#pragma once

#include <string>
#include <string_view>

namespace mcpsidecar {

std::string_view version();
// Only the executable has this one.
std::string_view commit();

// The linker's hash of this executable, in hex.
std::string build_id();

// Call first in main.
void prepare_process();

}  // namespace mcpsidecar
