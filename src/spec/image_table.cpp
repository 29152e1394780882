// The [image] table.
#include <fmt/format.h>

#include "mcpsidecar/spec/tables.hpp"

namespace mcpsidecar::spec {
namespace {

// The key that says what the image starts from, if any does. A flag for one replaces what the file says for
// another.
const Node* base_key(const Node& table) {
  const Node* chosen = nullptr;
  for (const char* key : {"base", "dockerfile", "debian"}) {
    const Node* node = table.find(key);
    if (node == nullptr) continue;
    if (chosen != nullptr && (chosen->line() == kCommandLine) == (node->line() == kCommandLine))
      throw node->error(fmt::format("`{}` already names the image", chosen->name()), "keep only one of them");
    if (chosen == nullptr || node->line() == kCommandLine) chosen = node;
  }
  return chosen;
}

void read_base(const Node& table, ImageSpec& image, const fs::path& folder) {
  const Node* base = base_key(table);
  const Node* context = table.find("context");
  if (context != nullptr && table.find("dockerfile") == nullptr)
    throw context->error("it needs `dockerfile`");
  if (base == nullptr) return;
  if (base->name() == "base") image.base = {read_image_name(*base), base->line()};
  if (base->name() == "debian") image.debian = {read_debian(*base), base->line()};
  if (base->name() != "dockerfile") return;
  image.dockerfile = {read_existing_path(*base, folder), base->line()};
  if (fs::is_directory(image.dockerfile.value))
    throw base->error("this is a folder", "name the Dockerfile in it");
  image.context = context != nullptr ? read_folder(*context, folder) : image.dockerfile.value.parent_path();
}

}  // namespace

void read_image(const Node& root, Spec& spec, const fs::path& folder) {
  const Node& table = section(root, "image", "image");
  ImageSpec& image = spec.image;
  for (const Node& node : table.table()) spec.key_lines["image." + node.name()] = node.line();
  read_base(table, image, folder);
  read_list(table, "toolchains", image.toolchains,
            [](const Node& node) { return &read_row(node, all_toolchains(), "toolchain"); });
  read_list(table, "apt", image.apt, read_apt_package);
  read_list(table, "pip", image.pip, read_pip_package);
  read_list(table, "npm", image.npm, read_npm_package);
  read_list(table, "paths", image.paths, read_image_path);
  read_value(table, "requirements", image.requirements,
             [&](const Node& node) { return read_requirements(node, folder); });
  if (const Node* node = table.find("requirements"))
    image.requirements_file = real_path(folder / node->string());
  if (const Node* node = table.find("remove_tools")) image.remove_tools = node->boolean();
}

}  // namespace mcpsidecar::spec
