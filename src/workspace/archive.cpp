#include "mcpsidecar/workspace/archive.hpp"

#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <set>

#include "mcpsidecar/base/error.hpp"
#include "mcpsidecar/base/tar.hpp"
#include "mcpsidecar/link/frame.hpp"

namespace mcpsidecar::workspace {

using Kind = TarEntry::Kind;

std::vector<Stored> Archive::entries() const {
  const auto length = static_cast<Bytes>(::lseek(file_.get(), 0, SEEK_END));
  ::lseek(file_.get(), 0, SEEK_SET);
  TarReader tar(file_.get());
  std::vector<Stored> found;
  std::set<std::string> paths;
  while (auto entry = tar.next()) {
    if (entry->kind == Kind::kFolder && entry->path.ends_with('/')) entry->path.pop_back();
    const bool usual = entry->kind != Kind::kSpecial && entry->kind != Kind::kHardLink &&
                       entry->size <= length && (entry->kind == Kind::kFile || entry->size == 0) &&
                       (entry->kind == Kind::kLink) != entry->target.empty();
    if (!usual || entry->path.empty() || clean_path(entry->path) != entry->path ||
        !paths.insert(entry->path).second || tar.position() + entry->size > length)
      throw link::violation("an archive has an entry that no sandbox would write");
    found.push_back({std::move(*entry), tar.position()});
  }
  return found;
}

void Archive::read(const Stored& stored, const TarWriter::Sink& sink) const {
  read_blocks(file_.get(), stored.entry.size, stored.entry.path, sink, stored.offset);
}

std::string Archive::text(const Stored& stored) const {
  std::string whole = stored.entry.target;
  read(stored, [&](std::string_view block) { whole += block; });
  return whole;
}

bool Archive::same_bytes(const Stored& stored, int file, Bytes offset) const {
  bool same = true;
  std::string other;
  read(stored, [&](std::string_view block) {
    other.resize(block.size());
    same = same &&
           ::pread(file, other.data(), other.size(), static_cast<off_t>(offset)) == std::ssize(other) &&
           other == block;
    offset += block.size();
  });
  return same;
}

Stored Packer::add(const TarEntry& entry, int file, Bytes offset) {
  tar_.add(entry);
  Stored stored{entry, tar_.position()};
  Fingerprint& print = manifest[entry.path] = Fingerprint::of(entry);
  read_blocks(
      file, entry.size, entry.path,
      [&](std::string_view block) {
        print.add(block);
        tar_.write(block);
      },
      offset);
  return stored;
}

Stored Packer::add_text(const std::string& path, std::string_view text) {
  const Fd file(::memfd_create("text", MFD_CLOEXEC));
  write_all(file.get(), text, path);
  return add({path, Kind::kFile, 0644, text.size(), std::time(nullptr)}, file.get());
}

void Packer::add(const Listing& listing) {
  const Fd root = open_file(listing.root, O_PATH | O_DIRECTORY);
  for (const auto& [listed, source] : listing.items) {
    if (listed.kind != Kind::kFile) {
      add(listed);
      continue;
    }
    const Fd file(::openat(root.get(), (source.empty() ? listed.path : source).c_str(),
                           O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC));
    // It may have changed or gone since it was listed.
    if (!file && errno == ENOENT) continue;
    struct stat status{};
    if (!file || ::fstat(file.get(), &status) != 0)
      throw Error("copy", (listing.root / listed.path).string(), system_error("", "").cause(),
                  "to leave it out, list it as `exclude` under [workspace]");
    add({listed.path, Kind::kFile, listed.mode, static_cast<Bytes>(status.st_size), status.st_mtime},
        file.get());
  }
  for (const auto& [path, text] : listing.made) add_text(path, text);
}

}  // namespace mcpsidecar::workspace
