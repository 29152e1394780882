#include "mcpsidecar/workspace/manifest.hpp"

#include <bit>

#include "mcpsidecar/link/frame.hpp"

namespace mcpsidecar::workspace {

Fingerprint Fingerprint::of(const TarEntry& entry) {
  Fingerprint print{entry.kind, entry.kind == TarEntry::Kind::kFile ? entry.mode : 0, entry.size};
  print.add(entry.target);
  return print;
}

void Fingerprint::add(std::string_view block) {
  hash = (std::rotl(hash, 23) * 0x9e3779b97f4a7c15) ^ std::hash<std::string_view>()(block);
}

std::string encode(const Manifest& manifest) {
  std::string bytes;
  for (const auto& [path, print] : manifest) {
    link::append_number(bytes, path.size(), 2);
    bytes += path;
    link::append_number(bytes, static_cast<std::uint64_t>(print.kind), 1);
    link::append_number(bytes, print.mode, 2);
    link::append_number(bytes, print.size, 8);
    link::append_number(bytes, print.hash, 8);
  }
  return bytes;
}

Manifest decode_manifest(std::string_view bytes) {
  Manifest manifest;
  while (!bytes.empty()) {
    const size_t length = link::take_number(bytes, 2);
    std::string path(bytes.substr(0, length));
    bytes = bytes.substr(length);
    manifest.emplace_hint(manifest.end(), std::move(path),
                          Fingerprint{static_cast<TarEntry::Kind>(link::take_number(bytes, 1)),
                                      static_cast<mode_t>(link::take_number(bytes, 2)),
                                      link::take_number(bytes, 8), link::take_number(bytes, 8)});
  }
  return manifest;
}

}  // namespace mcpsidecar::workspace
