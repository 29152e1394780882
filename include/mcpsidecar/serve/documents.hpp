#pragma once

#include <map>

#include "mcpsidecar/base/environment.hpp"
#include "mcpsidecar/base/files.hpp"
#include "mcpsidecar/base/json.hpp"

namespace mcpsidecar::serve {

// The files that configure a server. Errors name the file and the line.

// YAML or JSON. Unless `typed`, every scalar stays text, so that a token such as 0123 keeps its form.
Json parse_yaml(const std::string& text, const std::string& file, bool typed);

// NAME=VALUE lines.
Environment parse_dotenv(std::string_view text, const std::string& file);

// `docker run --env-file` leaves in a value its quotes, and any comment after it.
std::string bare_value(std::string_view value);

}  // namespace mcpsidecar::serve
