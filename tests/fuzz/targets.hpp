#pragma once

#include <map>
#include <string>
#include <string_view>

namespace mcpsidecar::fuzz {

// Each gives a parser any bytes. A refusal is fine. One that throws or crashes has found a bug.
using Target = void (*)(std::string_view);
const std::map<std::string, Target>& targets();

}  // namespace mcpsidecar::fuzz
