#include "mcpsidecar/workspace/shelf.hpp"

#include <set>

#include "mcpsidecar/base/hash.hpp"

namespace mcpsidecar::workspace {

Shelf::Shelf(const fs::path& project)
    : folder_(state_directory("projects") / sha256_hex(project.string()).substr(0, 16)) {}

void Shelf::store(const fs::path& file, const Archive* earlier, const Archive& changes) {
  const std::vector<Stored> changed = changes.entries();
  if (changed.empty()) return;
  std::set<std::string_view> replaced;
  for (const Stored& stored : changed) replaced.insert(stored.entry.path);

  replace_file(file, [&](int draft) {
    Packer packer([&](std::string_view bytes) { write_all(draft, bytes, file.string()); });
    for (const Stored& stored : earlier != nullptr ? earlier->entries() : std::vector<Stored>()) {
      if (!replaced.contains(stored.entry.path)) packer.add(*earlier, stored);
    }
    for (const Stored& stored : changed) {
      if (stored.entry.kind != TarEntry::Kind::kRemoved) packer.add(changes, stored);
    }
    packer.finish();
  });
}

void Shelf::forget_old_homes() const {
  std::multimap<fs::file_time_type, fs::path, std::greater<>> homes;
  std::error_code gone;
  for (const auto& entry : fs::directory_iterator(folder_ / "homes", gone)) {
    if (entry.path().extension() == ".tar") homes.emplace(entry.last_write_time(gone), entry);
  }
  for (size_t newer = 0; const auto& [time, path] : homes) {
    if (++newer > kHomes) fs::remove(path, gone);
  }
}

Bytes Shelf::clear() const {
  Bytes freed = 0;
  std::error_code none;
  for (const auto& entry : fs::recursive_directory_iterator(folder_, none))
    freed += entry.is_regular_file() ? entry.file_size() : 0;
  fs::remove_all(folder_);
  return freed;
}

}  // namespace mcpsidecar::workspace
