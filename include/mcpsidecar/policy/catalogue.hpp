#pragma once

#include <optional>
#include <string>
#include <vector>

#include "mcpsidecar/base/environment.hpp"
#include "mcpsidecar/base/files.hpp"
#include "mcpsidecar/base/url.hpp"

namespace mcpsidecar::policy {

// What the sidecar serves: sidecar/catalogue.json and sidecar/resources/.
struct Catalogue {
  struct Upstream {
    std::string name;
    std::string url;
    // The host variable that replaced the default URL, if one did.
    std::string overridden_by;
  };
  struct Tool {
    std::string name;
    // The MCP Tool object, as JSON.
    std::string definition;
    // Calls go to this upstream under the same name. Without one, the answer is `constant`.
    std::string upstream;
    std::string constant;
  };

  std::vector<Upstream> upstreams;
  std::vector<Tool> tools;
  // Served as mcp-sidecar://PATH.
  FileSet resources;
};

// Files in `resources`, if it is given, are served beside the built-in ones, or in their place.
Catalogue load_catalogue(const Environment& host, const fs::path& resources);

std::string resource_uri(std::string_view path);

}  // namespace mcpsidecar::policy
