#include "mcpsidecar/engine/images.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <future>
#include <map>

#include <nlohmann/json.hpp>

#include "docker.hpp"
#include "mcpsidecar/base/embedded.hpp"
#include "mcpsidecar/base/log.hpp"
#include "mcpsidecar/base/self.hpp"
#include "mcpsidecar/base/text.hpp"
#include "mcpsidecar/crypto/hash.hpp"
#include "mcpsidecar/engine/account.hpp"
#include "mcpsidecar/engine/docker_engine.hpp"
#include "mcpsidecar/engine/info.hpp"
#include "mcpsidecar/engine/scope.hpp"
#include "mcpsidecar/spec/layout.hpp"

namespace mcpsidecar::engine {
namespace {

Json inspect_image(const std::string& name) { return inspect({"image", "inspect"}, {name})[0]; }

Image image_from(std::string name, const Json& inspected) {
  Image image{std::move(name), text_member(inspected, "Id")};
  if (image.id.empty())
    throw Error("find the image", image.name, "the engine doesn't have it, although it was just made");
  const Json& config = member(inspected, "Config");
  for (const Json& entry : member(config, "Env"))
    image.environment.emplace(split_once(entry.get_ref<const std::string&>(), '='));
  image.environment.emplace("PATH", "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin");
  for (const auto& [path, unused] : member(config, "Volumes").items()) {
    const std::string folder = (fs::path("/") / path / "").lexically_normal().parent_path();
    // It goes into a --tmpfs flag, where a colon would start the options.
    if (contains(folder, ":"))
      throw Error("use the image", image.name, fmt::format("its volume {} can't be masked", folder));
    image.volumes.push_back(folder);
  }
  return image;
}

Json fetch_base(const std::string& name) {
  const BuildLock lock(name);
  if (Json found = inspect_image(name); !found.is_null()) return found;
  supported_engine();
  if (const spec::DebianRelease* release = spec::release_with_base(name))
    pull_debian(*release);
  else
    pull_image(name);
  return inspect_image(name);
}

bool has_shell(const std::string& image) {
  Scope scope(docker_engine(), random_hex(6));
  const std::string name = scope.name_for("shell");
  Strings run = label_flags(scope.run_id());
  run.insert(run.begin(), "run");
  run.insert(run.end(),
             {"--name=" + name, "--network=none", "--cap-drop=ALL", "--rm", "--entrypoint=/bin/sh", image,
              "-c", "for tool in cat chown grep mkdir rm tr; do command -v $tool || exit 1; done"});
  scope.own_container(name);
  const CommandResult result = try_docker(run);
  // Docker's own failures are 125.
  if (result.code == 125) require(result, "look into", image);
  return result.code == 0;
}

Image ensure_built(generate::ImageRecipe recipe, const std::string& tag, const Json& inspected,
                   const BuildOptions& options) {
  if (!inspected.is_null()) return image_from(tag, inspected);
  const BuildLock lock(tag);
  if (inspect_image(tag).is_null()) {
    if (!recipe.without_shell.empty() && !has_shell(recipe.base))
      recipe.files = {{"Dockerfile", recipe.without_shell}};
    build_image(recipe, tag, options);
  }
  return image_from(tag, inspect_image(tag));
}

bool is_filled(const Json& volume) { return text_member(member(volume, "Labels"), kBinaryLabel) == "filled"; }

// The file that caches a base image's last known id. It only saves a run a second lookup.
fs::path hint_for(const std::string& base) {
  return state_directory("bases") / sha256_hex(base).substr(0, 16);
}

// Docker fills a new volume from the image that first mounts it. The image gets its tag only after that, so
// a run that sees the tag and the volume knows that the volume is whole.
Image install_binary(const std::string& tag, const std::string& volume) {
  const BuildLock lock(tag);
  const auto found = inspect({"inspect"}, {tag, volume});
  if (!found[0].is_null() && is_filled(found[1])) return image_from(tag, found[0]);
  log::status("copying this build of mcpsidecar into the engine");
  if (!found[0].is_null()) require(try_docker(Strings{"rmi", "--force", tag}), "remove", tag);
  if (!found[1].is_null() && !is_filled(found[1]))
    require(try_docker(Strings{"volume", "rm", volume}), "replace", volume);

  const TemporaryDirectory context;
  const fs::path binary = context.path() / "binary/mcpsidecar";
  write_file(context.path() / "Dockerfile", embedded_file("sidecar/Dockerfile"));
  make_directories(binary.parent_path());
  fs::copy_file("/proc/self/exe", binary);
  for (const fs::path& path : {binary, binary.parent_path()})
    fs::permissions(path, static_cast<fs::perms>(0755));
  Scope scope(docker_engine(), random_hex(6));
  // With the containerd store, the id that a build prints may name nothing.
  const std::string unfinished = fmt::format("{}-{}", tag, scope.run_id());
  build_offline(context.path(), unfinished);

  Strings create = label_flags(scope.run_id());
  create.insert(create.begin(), "create");
  create.insert(create.end(), {"--name=" + scope.name_for("install"), "--network=none",
                               fmt::format("--mount=type=volume,src={},dst={},volume-label={}=filled", volume,
                                           layout::kBinaryFolder, kBinaryLabel),
                               unfinished});
  scope.own_container(scope.name_for("install"));
  require(try_docker(create), "fill", volume);
  require(try_docker(Strings{"tag", unfinished, tag}), "tag", tag);
  scope.remove_all();
  require(try_docker(Strings{"rmi", unfinished}), "untag", unfinished);
  return image_from(tag, inspect_image(tag));
}

}  // namespace

bool has_image(const std::string& name) { return !inspect_image(name).is_null(); }

void ensure_base(const std::string& name) { fetch_base(name); }

Images prepare_images(const policy::Policy& policy, const BuildOptions& options) {
  Images images;
  std::vector<generate::ImageRecipe> recipes;
  std::vector<Image*> results;
  const auto want = [&](const generate::ImageRecipe& recipe, Image& result) {
    recipes.push_back(recipe);
    results.push_back(&result);
  };
  if (policy.egress) want(generate::squid_recipe(), images.squid);
  const std::string kept = policy.spec.storage ? policy.spec.storage->image : "";
  if (const Json inspected = kept.empty() ? Json() : inspect_image(kept); !inspected.is_null())
    images.workload = image_from(kept, inspected);
  else if (policy.has_workload)
    want(generate::workload_recipe(policy.spec, account_for(policy.spec)), images.workload);
  for (const policy::Policy& server : policy.servers)
    want(generate::workload_recipe(server.spec, account_for(server.spec)), images.servers[server.spec.name]);
  const std::string build = build_id().substr(0, 16);
  const std::string sidecar_tag = "mcpsidecar-sidecar:" + build;
  images.binary_volume = "mcpsidecar-binary-" + build;
  std::map<std::string, Json> found;
  const auto look_up = [&](Strings names) {
    // The volume is looked at before the tag: see install_binary.
    names.insert(names.end(), {images.binary_volume, sidecar_tag});
    std::vector<Json> answers = inspect({"inspect"}, names);
    for (size_t i = 0; i < names.size(); ++i) found[names[i]] = std::move(answers[i]);
  };

  // Starting Docker's client takes longer than its lookups, so one call asks for the bases and for the tags
  // that their last known ids give.
  Strings asked;
  for (const auto& recipe : recipes) {
    if (const auto id = try_read_file(hint_for(recipe.base))) asked.push_back(recipe.tag(*id));
    asked.push_back(recipe.base);
  }
  look_up(asked);
  Strings tags;
  for (const auto& recipe : recipes) {
    // A container, a volume or a network may have the base's name.
    const Json& base = found.at(recipe.base);
    const std::string id = text_member(base.contains("RepoTags") ? base : fetch_base(recipe.base), "Id");
    tags.push_back(recipe.tag(id));
    if (try_read_file(hint_for(recipe.base)) != id) write_file(hint_for(recipe.base), id);
  }
  if (!std::ranges::all_of(tags, [&](const std::string& tag) { return found.contains(tag); })) look_up(tags);

  const auto build_one = [&](size_t i) {
    *results[i] = ensure_built(recipes[i], tags[i], found.at(tags[i]), options);
  };
  // Squid's image is built in parallel. The others are built one at a time, since they share their first
  // layers.
  std::future<void> squid;
  if (policy.egress) squid = std::async(std::launch::async, build_one, 0);
  const bool installed = is_filled(found.at(images.binary_volume)) && !found.at(sidecar_tag).is_null();
  images.sidecar = installed ? image_from(sidecar_tag, found.at(sidecar_tag))
                             : install_binary(sidecar_tag, images.binary_volume);
  for (size_t i = policy.egress ? 1 : 0; i < recipes.size(); ++i) build_one(i);
  if (policy.egress) squid.get();
  return images;
}

size_t remove_built_images() {
  size_t removed = 0;
  const auto remove_each = [&](const Strings& list, const Strings& remove) {
    const CommandResult listed = require(try_docker(list), "list", "Docker's objects");
    for (const std::string_view name : split(listed.output, '\n')) {
      if (!name.starts_with("mcpsidecar-") || spec::release_with_base(std::string(name)) != nullptr) continue;
      Strings arguments = remove;
      arguments.emplace_back(name);
      if (try_docker(arguments).code == 0) ++removed;
    }
  };
  remove_each({"images", "--filter=label=mcpsidecar.image", "--format={{.Repository}}:{{.Tag}}"}, {"rmi"});
  remove_each({"volume", "ls", "--quiet", fmt::format("--filter=label={}", kBinaryLabel)}, {"volume", "rm"});
  return removed;
}

}  // namespace mcpsidecar::engine
