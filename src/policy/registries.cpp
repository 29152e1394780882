#include "mcpsidecar/policy/registries.hpp"

#include "mcpsidecar/base/error.hpp"

namespace mcpsidecar::policy {
namespace {

// `url` without its last path segment, if it has one.
std::string parent_url(const std::string& url) {
  return Url::parse(url).value().target == "/" ? url : url.substr(0, url.rfind('/'));
}

// Empty if the host names no mirror.
std::string mirror_of(const spec::Registry& registry, const Environment& host) {
  const auto found = host.find(registry.mirror_variable);
  const std::string mirror(found == host.end() ? "" : trim(found->second));
  if (mirror.empty() || mirror == "none") return "";
  const auto url = Url::parse(mirror);
  if (!url || contains(url->target, "?"))
    throw Error("use", "the mirror of " + registry.name, "it is not an http or https URL without a query",
                "set " + registry.mirror_variable + " to one, or to none");
  return without_trailing_slashes(url->origin() + url->target);
}

void add_apis(const spec::Registry& registry, int line, const Environment& host,
              std::vector<spec::Api>& apis) {
  const auto add = [&](const std::string& url, Strings intercepted) -> spec::Api& {
    spec::Api api{.name = registry.name,
                  .service = spec::Service::kRegistry,
                  .remote = {.url = url, .line = line, .reason = "registries"},
                  .routes = {{"GET", "/*"}, {"HEAD", "/*"}},
                  .intercepted = std::move(intercepted),
                  .package_suffixes = registry.package_suffixes};
    for (const std::string& path : registry.queries) api.routes.push_back({"POST", path});
    return apis.emplace_back(std::move(api));
  };
  const auto with_files = [&](const std::string& index) {
    return registry.files_beside_index ? parent_url(index) : index;
  };
  for (const std::string& url : registry.others) add(url, {url});
  const std::string mirror = mirror_of(registry, host);
  if (mirror.empty()) {
    for (const std::string& index : registry.indexes) add(with_files(index), {with_files(index)});
    return;
  }
  const auto add_mirror = [&](const std::string& url, Strings intercepted) -> spec::Api& {
    spec::Api& api = add(url, std::move(intercepted));
    if (!host.contains(registry.authorization_variable)) return api;
    api.remote.headers = {{.name = "authorization", .variable = registry.authorization_variable}};
    api.placeholder_variables = registry.placeholder_variables;
    return api;
  };
  // A mirror's pages link to its files by its own URL, or by a path relative to the page.
  Strings indexes = registry.indexes;
  if (const spec::Remote remote{mirror}; !remote.is_on_host() && !remote.is_address())
    indexes.push_back(mirror);
  add_mirror(mirror, indexes);
  Strings parents;
  for (const std::string& index : indexes) {
    if (with_files(index) != index) parents.push_back(with_files(index));
  }
  if (parents.empty()) return;
  // The parent may be the whole server, so its credentials go only with requests for packages.
  spec::Api& files = add_mirror(with_files(mirror), parents);
  Strings paths = registry.metadata_paths;
  for (const std::string& end : registry.package_suffixes) paths.push_back("/**" + end);
  files.routes.clear();
  for (const std::string& path : paths)
    files.routes.insert(files.routes.end(), {{"GET", path}, {"HEAD", path}});
}

}  // namespace

std::vector<spec::Api> registry_apis(const spec::Spec& spec, const Environment& host) {
  std::vector<spec::Api> apis;
  for (const auto& [registry, line] : spec.registries) add_apis(*registry, line, host, apis);
  return apis;
}

}  // namespace mcpsidecar::policy
