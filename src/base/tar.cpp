#include "mcpsidecar/base/tar.hpp"

#include <archive.h>
#include <archive_entry.h>
#include <dirent.h>
#include <fcntl.h>
#include <fmt/format.h>
#include <fmt/ranges.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>
#include <memory>

#include <nlohmann/json.hpp>

#include "mcpsidecar/base/json.hpp"
#include "mcpsidecar/base/request_error.hpp"

namespace mcpsidecar {
namespace {

constexpr size_t kMaxEntries = 200'000;
constexpr size_t kBlock = 65536;

using Archive = std::unique_ptr<archive, int (*)(archive*)>;
using Entry = std::unique_ptr<archive_entry, void (*)(archive_entry*)>;

std::string shown(std::string_view path) { return to_text(text_prefix(path, 200)); }

// Only leading ".." steps can be judged by their text: a later one may follow another link.
bool leads_outside(const std::string& path, std::string_view target) {
  const auto steps = split(target, '/');
  const auto first_name =
      std::ranges::find_if(steps, [](std::string_view step) { return step != ".." && step != "."; });
  return target.starts_with('/') || std::count(first_name, steps.end(), "..") != 0 ||
         std::count(steps.begin(), first_name, "..") > std::ranges::count(path, '/');
}

class Writer {
 public:
  Writer(OutwardLinks links, const std::function<void(std::string_view)>& sink) : links_(links), sink_(sink) {
    archive_write_set_format_pax_restricted(archive_.get());
    archive_write_set_bytes_per_block(archive_.get(), kBlock);
    archive_write_set_bytes_in_last_block(archive_.get(), 512);
    check(archive_write_open(archive_.get(), this, nullptr, pass_on, nullptr));
  }

  // Freeing it would write the end mark, and a broken archive would pass for a whole one.
  ~Writer() { archive_write_fail(archive_.get()); }

  void add_folder(int folder, const std::string& prefix) {
    for (const std::string& name : names_in(folder)) add(folder, name, clean_path(prefix + name));
  }

  void finish() { check(archive_write_close(archive_.get())); }

 private:
  static la_ssize_t pass_on(archive* /*from*/, void* self, const void* bytes, size_t size) {
    auto& writer = *static_cast<Writer*>(self);
    try {
      writer.sink_({static_cast<const char*>(bytes), size});
      return static_cast<la_ssize_t>(size);
    } catch (const std::exception&) {
      writer.failure_ = std::current_exception();
      return -1;
    }
  }

  void check(la_ssize_t result) const {
    if (failure_) std::rethrow_exception(failure_);
    if (result < ARCHIVE_WARN) throw RequestError(409, "bad_archive", "the archive can't be written");
  }

  void add(int folder, const std::string& name, const std::string& path) {
    struct stat status{};
    if (::fstatat(folder, name.c_str(), &status, AT_SYMLINK_NOFOLLOW) != 0) return;
    const Entry entry(archive_entry_new(), archive_entry_free);
    archive_entry_copy_pathname(entry.get(), path.c_str());
    archive_entry_set_mode(entry.get(), status.st_mode & (S_IFMT | 0777U));
    archive_entry_set_mtime(entry.get(), status.st_mtime, 0);
    if (S_ISLNK(status.st_mode)) {
      std::string target(PATH_MAX, '\0');
      target.resize(static_cast<size_t>(
          std::max<ssize_t>(::readlinkat(folder, name.c_str(), target.data(), target.size()), 0)));
      archive_entry_copy_symlink(entry.get(), target.c_str());
      if (links_ == OutwardLinks::kKeep || !leads_outside(path, target))
        check(archive_write_header(archive_.get(), entry.get()));
    }
    if (!S_ISREG(status.st_mode) && !S_ISDIR(status.st_mode)) return;
    const Fd file(::openat(folder, name.c_str(), O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC));
    if (!file) throw_file_error(path);
    archive_entry_set_size(entry.get(), S_ISREG(status.st_mode) ? status.st_size : 0);
    check(archive_write_header(archive_.get(), entry.get()));
    if (S_ISDIR(status.st_mode)) return add_folder(file.get(), path + "/");
    for (off_t left = status.st_size; left > 0;) {
      const std::string bytes = read_some(file.get()).value_or("");
      if (bytes.empty()) throw RequestError(409, "file_changed", shown(path) + " shrank while it was read");
      check(archive_write_data(archive_.get(), bytes.data(), bytes.size()));
      left -= static_cast<off_t>(bytes.size());
    }
  }

  OutwardLinks links_;
  const std::function<void(std::string_view)>& sink_;
  std::exception_ptr failure_;
  Archive archive_{archive_write_new(), archive_write_free};
};

[[noreturn]] void throw_bad_archive(archive* from) {
  const char* cause = archive_error_string(from);
  throw RequestError(400, "bad_archive",
                     fmt::format("the body is not a whole tar, plain or gzipped: {}",
                                 cause != nullptr ? cause : "it is damaged"));
}

void extract_file(archive* from, archive_entry* entry, int folder, const std::string& name,
                  const std::string& path) {
  const Fd file(::openat(folder, name.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC,
                         (archive_entry_perm(entry) & 0777U) | 0600U));
  if (!file) throw_file_error(path);
  std::string block(kBlock, '\0');
  for (la_ssize_t size = 0; (size = archive_read_data(from, block.data(), block.size())) != 0;) {
    if (size < 0) throw_bad_archive(from);
    errno = ENOSPC;
    if (::write(file.get(), block.data(), static_cast<size_t>(size)) != size) throw_file_error(path);
  }
  const std::array<timespec, 2> times{{{0, UTIME_NOW}, {archive_entry_mtime(entry), 0}}};
  ::futimens(file.get(), times.data());
}

void extract_entry(archive* from, archive_entry* entry, int root) {
  const char* given = archive_entry_pathname(entry);
  if (given == nullptr) throw_bad_archive(from);
  if (*given == '/')
    throw RequestError(400, "path_traversal",
                       fmt::format("the archive's entry {} is an absolute path", shown(given)));
  const std::string path = clean_path(given);
  if (archive_entry_filetype(entry) == AE_IFDIR) return void(make_folder_beneath(root, path));
  const Fd folder = make_folder_beneath(root, fs::path(path).parent_path());
  const std::string name = fs::path(path).filename();
  // A later entry of the same name replaces an earlier one.
  ::unlinkat(folder.get(), name.c_str(), 0);
  if (const char* first = archive_entry_hardlink(entry)) {
    const fs::path original = clean_path(first);
    // A second name for a relative link could stand where that leads outside.
    const Fd file = open_plainly(root, original, O_RDONLY);
    const Fd beside = open_plainly(root, original.parent_path(), O_PATH | O_DIRECTORY);
    if (::linkat(beside.get(), original.filename().c_str(), folder.get(), name.c_str(), 0) != 0)
      throw_file_error(path);
  } else if (const char* target = archive_entry_symlink(entry)) {
    if (leads_outside(path, target))
      throw RequestError(400, "symlink", fmt::format("the archive's link {} leads outside it", shown(path)));
    if (::symlinkat(target, folder.get(), name.c_str()) != 0) throw_file_error(path);
  } else if (archive_entry_filetype(entry) == AE_IFREG) {
    extract_file(from, entry, folder.get(), name, path);
  } else {
    throw RequestError(400, "special_file",
                       fmt::format("the archive's entry {} is not a file, a folder or a link", shown(path)));
  }
}

}  // namespace

std::string clean_path(std::string_view path) {
  auto steps = split(path, '/');
  std::erase(steps, ".");
  if (std::ranges::count(steps, "..") != 0)
    throw RequestError(400, "path_traversal", fmt::format("the path {} has a \"..\" step", shown(path)));
  if (path.find('\0') != std::string_view::npos)
    throw RequestError(400, "bad_path", "a path can't hold a NUL character");
  if (path.size() > kMaxPathLength || steps.size() > kMaxPathDepth)
    throw RequestError(400, "bad_path",
                       fmt::format("a path may have {} bytes and {} steps", kMaxPathLength, kMaxPathDepth));
  return fmt::format("{}", fmt::join(steps, "/"));
}

void throw_file_error(std::string_view path, int code) {
  const std::string message = fmt::format("{}: {}", shown(path), std::strerror(code));
  if (code == ENOENT) throw RequestError(404, "no_such_file", message);
  if (code == ENOSPC || code == EFBIG)
    throw RequestError(413, "disk_full", fmt::format("{} doesn't fit in the session's disk", shown(path)));
  if (code == EACCES || code == EPERM || code == EROFS) throw RequestError(403, "permission_denied", message);
  throw RequestError(code == ENAMETOOLONG ? 400 : 409, code == ENAMETOOLONG ? "bad_path" : "path_conflict",
                     message);
}

Fd open_plainly(int root, const std::string& path, int flags, mode_t mode) {
  if (Fd file = open_beneath(root, path.empty() ? "." : path, flags, mode)) return file;
  const int code = errno;
  fs::path prefix;
  for (const std::string_view step : split(path, '/')) {
    struct stat status{};
    prefix /= step;
    if (::fstatat(root, prefix.c_str(), &status, AT_SYMLINK_NOFOLLOW) == 0 && S_ISLNK(status.st_mode))
      throw RequestError(400, "symlink",
                         fmt::format("{} is a link, and links are not followed", shown(prefix.string())));
  }
  throw_file_error(path, code);
}

Fd make_folder_beneath(int root, const std::string& path) {
  // With O_CREAT, the parents of the last step are made.
  return open_plainly(root, path.empty() ? "." : path + "/.", O_PATH | O_CREAT);
}

Strings names_in(int folder) {
  const std::unique_ptr<DIR, int (*)(DIR*)> listing(
      ::fdopendir(::openat(folder, ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC)), ::closedir);
  if (!listing) throw_file_error("a folder");
  Strings names;
  while (const dirent* entry = ::readdir(listing.get())) {
    if (const std::string_view name = entry->d_name; name != "." && name != "..") names.emplace_back(name);
  }
  std::ranges::sort(names);
  return names;
}

void write_tar(int folder, OutwardLinks links, const std::function<void(std::string_view)>& sink) {
  Writer writer(links, sink);
  writer.add_folder(folder, "");
  writer.finish();
}

void extract_tar(int input, int folder, Bytes max_bytes) {
  const Archive from(archive_read_new(), archive_read_free);
  archive_read_support_format_tar(from.get());
  archive_read_support_filter_gzip(from.get());
  if (archive_read_open_fd(from.get(), input, kBlock) != ARCHIVE_OK) throw_bad_archive(from.get());
  Bytes room = max_bytes;
  for (size_t entries = 1;; ++entries) {
    archive_entry* entry = nullptr;
    const int result = archive_read_next_header(from.get(), &entry);
    if (result == ARCHIVE_EOF) return;
    if (result < ARCHIVE_WARN || result == ARCHIVE_RETRY) throw_bad_archive(from.get());
    const auto size = static_cast<Bytes>(archive_entry_size(entry));
    if (size > room || entries > kMaxEntries)
      throw RequestError(
          413, "archive_too_large",
          fmt::format("an archive may unpack to {} and {} entries", format_size(max_bytes), kMaxEntries));
    room -= size;
    extract_entry(from.get(), entry, folder);
  }
}

}  // namespace mcpsidecar
