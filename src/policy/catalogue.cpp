#include "mcpsidecar/policy/catalogue.hpp"

#include <fmt/format.h>

#include <nlohmann/json.hpp>

#include "mcpsidecar/base/embedded.hpp"
#include "mcpsidecar/base/error.hpp"
#include "mcpsidecar/base/json.hpp"
#include "mcpsidecar/base/text.hpp"
#include "mcpsidecar/base/units.hpp"

namespace mcpsidecar::policy {
namespace {

constexpr Bytes kMaxResourceBytes = 16 * kMiB;

void add_resources(const fs::path& folder, FileSet& resources) {
  Bytes total = 0;
  for (auto entry = fs::recursive_directory_iterator(folder); entry != fs::recursive_directory_iterator();
       ++entry) {
    if (entry->path().filename().string().starts_with('.')) {
      entry.disable_recursion_pending();
    } else if (fs::is_regular_file(entry->symlink_status())) {
      total += entry->file_size();
      if (total > kMaxResourceBytes) {
        throw Error("serve", folder.string(),
                    "it holds more than the limit of " + format_size(kMaxResourceBytes));
      }
      resources[entry->path().lexically_relative(folder).string()] = read_file(entry->path());
    }
  }
}

}  // namespace

Catalogue load_catalogue(const Environment& host, const fs::path& resources) {
  const Json data = Json::parse(embedded_file("sidecar/catalogue.json"));
  Catalogue catalogue{.resources = embedded_folder("sidecar/resources/")};
  for (const Json& entry : data.at("upstreams")) {
    Catalogue::Upstream upstream{entry.at("name"), entry.at("url")};
    if (const auto set = host.find(entry.at("url_variable")); set != host.end() && !set->second.empty()) {
      upstream.url = trim(set->second);
      upstream.overridden_by = set->first;
      const auto url = Url::parse(upstream.url);
      if (!url || !url->user_info.empty())
        throw Error("use", set->first, "it must be an http or https URL with no user name");
    }
    catalogue.upstreams.push_back(std::move(upstream));
  }
  for (const Json& entry : data.at("tools")) {
    const Json& definition = entry.at("definition");
    catalogue.tools.push_back({definition.at("name"), to_text(definition), text_member(entry, "upstream"),
                               text_member(entry, "constant")});
  }
  if (!resources.empty()) add_resources(resources, catalogue.resources);
  return catalogue;
}

std::string resource_uri(std::string_view path) {
  std::string uri = "mcp-sidecar://";
  for (const char c : path) {
    uri +=
        is_word({&c, 1}, "-._~/") ? std::string(1, c) : fmt::format("%{:02X}", static_cast<unsigned char>(c));
  }
  return uri;
}

}  // namespace mcpsidecar::policy
