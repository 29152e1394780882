#include "mcpsidecar/archive/exact_copy.hpp"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <future>
#include <ranges>

#include "mcpsidecar/archive/tar.hpp"
#include "mcpsidecar/base/scope_guard.hpp"

namespace mcpsidecar {
namespace {

class FolderSaver {
 public:
  FolderSaver(Zstd zstd, const TarWriter::Sink& sink) : tar(sink, zstd) {}

  void add_contents(int folder, const std::string& prefix) {
    for (const std::string& name : names_in(folder)) {
      const auto entry = entry_at(folder, name, prefix + name);
      if (!entry || entry->kind == TarEntry::Kind::kSpecial) continue;
      if (entry->kind == TarEntry::Kind::kLink)
        tar.add(*entry);
      else
        add(folder, name, *entry);
    }
  }

  TarWriter tar;

 private:
  void add(int folder, const std::string& name, TarEntry entry) {
    const bool is_folder = entry.kind == TarEntry::Kind::kFolder;
    // Its owner may have taken away their own permission to read it.
    const mode_t readable = entry.mode | (is_folder ? 0500U : 0400U);
    if (readable != entry.mode) std::ignore = ::fchmodat(folder, name.c_str(), readable, 0);
    const ScopeGuard put_back([&] {
      if (readable != entry.mode) std::ignore = ::fchmodat(folder, name.c_str(), entry.mode, 0);
    });
    const Fd file(::openat(folder, name.c_str(), O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC));
    if (!file && errno == ENOENT) return;
    struct stat status{};
    if (!file || ::fstat(file.get(), &status) != 0) throw_file_error(entry.path);
    if (!is_folder && status.st_nlink > 1) {
      if (const auto [first, is_new] = linked_.try_emplace(status.st_ino, entry.path); !is_new)
        entry = {entry.path, TarEntry::Kind::kHardLink, entry.mode, 0, entry.modified, first->second};
    }
    tar.add(entry);
    if (is_folder) add_contents(file.get(), entry.path + "/");
    read_blocks(file.get(), entry.size, entry.path, [this](std::string_view bytes) { tar.write(bytes); });
  }

  // The first path of each file that has several.
  std::map<ino_t, std::string> linked_;
};

void empty_folder(int folder) {
  for (const std::string& name : names_in(folder)) {
    if (::unlinkat(folder, name.c_str(), 0) == 0) continue;
    std::ignore = ::fchmodat(folder, name.c_str(), 0700, 0);
    empty_folder(open_no_links(folder, name, O_RDONLY | O_DIRECTORY).get());
    if (::unlinkat(folder, name.c_str(), AT_REMOVEDIR) != 0) throw_file_error(name);
  }
}

void write_with_holes(TarReader& from, const TarEntry& entry, int file) {
  off_t offset = 0;
  for (std::string_view bytes; !(bytes = from.read()).empty(); offset += std::ssize(bytes)) {
    errno = ENOSPC;
    if (bytes.find_first_not_of('\0') != std::string_view::npos &&
        ::pwrite(file, bytes.data(), bytes.size(), offset) != std::ssize(bytes))
      throw_file_error(entry.path);
  }
  if (::ftruncate(file, offset) != 0) throw_file_error(entry.path);
}

// An entry's folder and its name there. A whole path may be longer than the kernel takes.
struct EntryPlace {
  EntryPlace(int root, const fs::path& path)
      : folder(open_no_links(root, path.parent_path(), O_PATH | O_DIRECTORY)), name(path.filename()) {}

  void set_mode_and_time(const TarEntry& entry) const {
    const std::array<timespec, 2> times{{{0, UTIME_NOW}, {entry.modified, 0}}};
    ::utimensat(folder.get(), name.c_str(), times.data(), AT_SYMLINK_NOFOLLOW);
    if (entry.kind != TarEntry::Kind::kLink)
      std::ignore = ::fchmodat(folder.get(), name.c_str(), entry.mode, 0);
  }

  const Fd folder;
  const std::string name;
};

}  // namespace

void save_folder(int folder, Zstd zstd, const TarWriter::Sink& sink) {
  FolderSaver saver(zstd, sink);
  saver.add_contents(folder, "");
  saver.tar.finish();
}

void restore_folder(int input, int folder) {
  empty_folder(folder);
  TarReader from(input, Zstd::kYes);
  std::vector<TarEntry> folders;
  while (auto entry = from.next()) {
    if (entry->path.ends_with('/')) entry->path.pop_back();
    const EntryPlace place(folder, entry->path);
    const int parent = place.folder.get();
    const char* name = place.name.c_str();
    if (entry->kind == TarEntry::Kind::kFolder) {
      if (::mkdirat(parent, name, 0700) != 0) throw_file_error(entry->path);
      folders.push_back(*entry);
      continue;
    }
    if (entry->kind == TarEntry::Kind::kLink) {
      if (::symlinkat(entry->target.c_str(), parent, name) != 0) throw_file_error(entry->path);
    } else if (entry->kind == TarEntry::Kind::kHardLink) {
      const EntryPlace first(folder, entry->target);
      if (::linkat(first.folder.get(), first.name.c_str(), parent, name, 0) != 0)
        throw_file_error(entry->path);
    } else {
      write_with_holes(from, *entry, open_no_links(parent, name, O_WRONLY | O_CREAT | O_EXCL).get());
    }
    place.set_mode_and_time(*entry);
  }
  // Last, since a folder may be read-only, and filling it changes its time.
  for (const TarEntry& entry : std::views::reverse(folders))
    EntryPlace(folder, entry.path).set_mode_and_time(entry);
}

void copy_folder(const fs::path& from, const fs::path& to) {
  make_directories(to);
  if (!fs::exists(from)) return;
  Pipe pipe = make_pipe();
  auto restored = std::async(std::launch::async, [&] {
    const Fd input = std::move(pipe.read);
    restore_folder(input.get(), open_file(to, O_RDONLY | O_DIRECTORY).get());
  });
  const Fd& output = pipe.write;
  std::exception_ptr failure;
  try {
    // If restoring fails, its own error says why the pipe broke.
    save_folder(open_file(from, O_RDONLY | O_DIRECTORY).get(), Zstd::kNo, [&](std::string_view bytes) {
      std::ignore = ::write(output.get(), bytes.data(), bytes.size());
    });
  } catch (const std::exception&) {
    failure = std::current_exception();
  }
  pipe.write.reset();
  if (failure) std::rethrow_exception(failure);
  restored.get();
}

}  // namespace mcpsidecar
