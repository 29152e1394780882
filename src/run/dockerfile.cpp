#include "mcpsidecar/run/dockerfile.hpp"

#include <fmt/format.h>

#include "mcpsidecar/base/interrupt.hpp"
#include "mcpsidecar/crypto/hash.hpp"
#include "mcpsidecar/policy/packages.hpp"
#include "mcpsidecar/workspace/listing.hpp"

namespace mcpsidecar::run {
namespace {

using workspace::Listing;

Listing list_context(const spec::Spec& spec, const fs::path& base_directory) {
  const fs::path& context = spec.image.context;
  spec::Spec of_context{.file = spec.file, .workspace = spec::WorkspaceSpec{context}};
  if (spec.workspace && spec.workspace->path == context) of_context.workspace = spec.workspace;
  // Without it, Docker would take the files that it lists.
  of_context.workspace->include.emplace_back("/.dockerignore");
  of_context.workspace->exclude.emplace_back("!/.dockerignore");
  Listing listing(of_context, workspace::own_folders(context, base_directory), Listing::History::kLeftOut);
  if (!spec.workspace) return listing;
  // The context may be a folder in the workspace, or hold it.
  const workspace::Patterns excluded(spec.workspace->exclude);
  std::erase_if(listing.items, [&](const Listing::Item& item) {
    const fs::path path = context / item.entry.path;
    return item.entry.path != ".dockerignore" && path != spec.workspace->path &&
           is_within(path, spec.workspace->path) &&
           excluded.covers(path.lexically_relative(spec.workspace->path).native(),
                           item.entry.kind == TarEntry::Kind::kFolder);
  });
  return listing;
}

std::string fingerprint_of(const Listing& listing, const std::string& dockerfile) {
  Sha256 hash;
  hash.add(dockerfile);
  for (const Listing::Item& item : listing.items) {
    const TarEntry& entry = item.entry;
    const auto time = entry.kind == TarEntry::Kind::kFile ? fs::last_write_time(listing.root / entry.path)
                                                          : fs::file_time_type();
    hash.add(fmt::format("{}{}{} {} {} {}{}", entry.path, '\0', entry.mode, entry.size,
                         time.time_since_epoch().count(), entry.target, '\0'));
  }
  return hash.hex();
}

void copy_context(const Listing& listing, const fs::path& to) {
  for (const Listing::Item& item : listing.items) {
    const TarEntry& entry = item.entry;
    interrupt::throw_if_pending();
    if (entry.kind == TarEntry::Kind::kFolder) {
      fs::create_directory(to / entry.path);
      fs::permissions(to / entry.path, static_cast<fs::perms>(entry.mode) | fs::perms::owner_all);
    } else {
      fs::copy(listing.root / entry.path, to / entry.path, fs::copy_options::copy_symlinks);
    }
  }
}

void build_dockerfile(const spec::Spec& spec, engine::Engine& engine, const fs::path& base_directory) {
  const fs::path& file = spec.image.dockerfile.value;
  if (file.empty()) return;
  try {
    const Listing listing = list_context(spec, base_directory);
    engine.build_base({.tag = policy::base_image(spec),
                       .dockerfile = file,
                       .fingerprint = fingerprint_of(listing, read_file(file)),
                       .fill_context = [&](const fs::path& folder) { copy_context(listing, folder); }});
  } catch (const fs::filesystem_error& failure) {
    throw Error("copy", failure.path1().string(), failure.code().message());
  }
}

}  // namespace

void build_dockerfiles(const policy::Policy& policy, engine::Engine& engine, const fs::path& base_directory) {
  if (policy.has_workload) build_dockerfile(policy.spec, engine, base_directory);
  for (const policy::Policy& server : policy.servers) build_dockerfile(server.spec, engine, base_directory);
}

}  // namespace mcpsidecar::run
