#pragma once

#include "mcpsidecar/policy/sessions.hpp"

namespace mcpsidecar::session {

using Labels = std::map<std::string, std::string>;

// A client, identified by its token, and what it may use.
struct Owner {
  std::string name;
  policy::SessionRules rules;
  size_t max_sessions = SIZE_MAX;
};

// A session's settings. A client asks for them, and the Manager fills in the rest.
struct Terms {
  // Empty means the snapshot's, or the first image that the owner may use.
  std::string image;
  policy::SessionLimits limits;
  Labels labels;
  // For every command.
  Environment environment;
  // Where commands start and relative paths begin, unless the template or the snapshot names a folder.
  std::string workdir;
  // Whether it is paused, and not ended, when it is idle or its lifetime is over.
  bool pauses_at_timeout = false;
  // Whether using it through the E2B routes resumes it.
  bool resumes_on_use = false;
  // The id or the name of the snapshot whose files it starts with.
  std::string snapshot;
  std::string id;
  std::string owner;

  // For clients and the audit log, so without the variables, whose values may be secrets.
  [[nodiscard]] Json describe() const;
  // For a snapshot's manifest.
  [[nodiscard]] Json to_stored() const;
  static Terms from_stored(const Json& stored);
};

// Throws a RequestError if `terms` ask for more than `rules` allow.
void check_terms(const Terms& terms, const policy::SessionRules& rules);
// Throws a RequestError if a command couldn't be given these arguments and variables.
void check_arguments(const Strings& argv, const Environment& environment);

Json as_seconds(Milliseconds time);

}  // namespace mcpsidecar::session
