#pragma once

#include <set>

#include "mcpsidecar/policy/sessions.hpp"

namespace mcpsidecar::serve {

// A limit on sessions. The configuration gives it for the server, under `sandbox`, or for one token.
struct LimitSetting {
  const char* key;
  const char* variable;
  void (*read)(policy::SessionLimits&, const Json&);
};

const std::vector<LimitSetting>& limit_settings();

// Limits as the configuration states them, before the defaults that depend on each other are filled in.
class StatedLimits {
 public:
  void read(const LimitSetting& setting, const Json& value);
  // These limits, with those of a token's entry in their place. The server's denied domains stay denied.
  [[nodiscard]] StatedLimits with(const Json& entry) const;
  [[nodiscard]] policy::SessionLimits settled() const;

 private:
  policy::SessionLimits limits_;
  std::set<std::string> keys_;
};

// Has a spec's own readers check the values of `table`, as the keys `prefix`KEY after `text`.
spec::Spec as_spec(const std::string& prefix, const Json& table, std::string text = "");

}  // namespace mcpsidecar::serve
