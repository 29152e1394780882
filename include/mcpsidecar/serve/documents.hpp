#pragma once

#include <map>

#include "mcpsidecar/base/environment.hpp"
#include "mcpsidecar/base/files.hpp"
#include "mcpsidecar/base/json.hpp"
#include "mcpsidecar/base/text.hpp"

namespace mcpsidecar::serve {

// The files that configure a server. Errors name the file and the line.

// YAML or JSON. Unless `typed`, every scalar stays text, so that a token such as 0123 keeps its form.
Json parse_yaml(const std::string& text, const std::string& file, bool typed);

// NAME=VALUE lines. A line of another form is passed over, unless it seems meant to set one of `known`.
Environment parse_dotenv(std::string_view text, const std::string& file, const Strings& known);

// `docker run --env-file` leaves in a value its quotes, and any comment after it. Throws the cause alone.
std::string bare_value(std::string_view value);

}  // namespace mcpsidecar::serve
