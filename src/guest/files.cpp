#include "mcpsidecar/guest/files.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/stat.h>
#include <sys/xattr.h>
#include <unistd.h>

#include <nlohmann/json.hpp>

#include "mcpsidecar/archive/exact_copy.hpp"
#include "mcpsidecar/archive/tar.hpp"
#include "mcpsidecar/base/json.hpp"
#include "mcpsidecar/base/request_error.hpp"
#include "mcpsidecar/guest/file_entries.hpp"
#include "mcpsidecar/guest/folder_watch.hpp"
#include "mcpsidecar/link/files.hpp"
#include "mcpsidecar/link/frame.hpp"

namespace mcpsidecar::guest {
namespace {

namespace files = link::files;

// A new name beside an upload's destination. Whatever is still there at the end is removed.
struct Draft {
  explicit Draft(const fs::path& relative) : path("/" / relative) {}
  Draft(const Draft&) = delete;
  Draft& operator=(const Draft&) = delete;
  ~Draft() {
    std::error_code ignored;
    fs::remove_all(path, ignored);
  }

  fs::path path;
};

void await_commit() {
  while (!read_some(STDIN_FILENO).value_or("").empty()) {
  }
  if (read_some(static_cast<int>(link::Channel::kControlIn)) != files::kCommit)
    throw RequestError(400, "bad_body", "the upload broke off");
}

// Throws if `from` couldn't take the place of `to`. Folders are merged.
void check_place(const fs::path& from, const fs::path& to) {
  const fs::file_status there = fs::symlink_status(to);
  const bool is_folder = fs::is_directory(fs::symlink_status(from));
  if (!fs::exists(there) || (fs::is_symlink(there) && fs::is_symlink(from))) return;
  if (fs::is_symlink(there))
    throw RequestError(400, "symlink", to_text(to.string()) + " is a link, and links are not followed");
  if (is_folder != fs::is_directory(there)) throw_file_error(to.string(), is_folder ? ENOTDIR : EISDIR);
  if (!is_folder) return;
  for (const auto& entry : fs::directory_iterator(from)) check_place(entry, to / entry.path().filename());
}

void move_into_place(const fs::path& from, const fs::path& to) {
  if (fs::is_directory(fs::symlink_status(to))) {
    for (const auto& entry : std::vector(fs::directory_iterator(from), {}))
      move_into_place(entry, to / entry.path().filename());
  } else if (::rename(from.c_str(), to.c_str()) != 0) {
    throw_file_error(to.string());
  }
}

RequestError is_a_folder(const std::string& path) {
  return {409, "is_a_folder", to_text("/" + path) + " is a folder"};
}

// A file that is replaced keeps its mode, and one that its mode protects stays.
mode_t mode_for(const fs::path& path, const files::Request& request) {
  struct stat there{};
  if (::lstat(path.c_str(), &there) != 0 || S_ISLNK(there.st_mode))
    return static_cast<mode_t>(request.number);
  if (!S_ISREG(there.st_mode))
    throw RequestError(400, "special_file", to_text(path.string()) + " is not a regular file");
  if (::access(path.c_str(), W_OK) != 0) throw_file_error(path.string());
  return request.sets_mode ? static_cast<mode_t>(request.number) : there.st_mode & 0777U;
}

void set_attributes(int file, const std::map<std::string, std::string>& attributes) {
  for (const auto& [name, value] : attributes) {
    if (::fsetxattr(file, ("user." + name).c_str(), value.data(), value.size(), 0) == 0) continue;
    throw RequestError(400, "bad_attribute",
                       errno == EOPNOTSUPP ? "metadata on a file needs Linux 6.6 or later"
                                           : system_error("set the attribute", name).what());
  }
}

void put(int root, const fs::path& path, const files::Request& request) {
  make_folder_beneath(root, path.parent_path());
  if (fs::is_directory(fs::symlink_status("/" / path))) throw is_a_folder(path);
  const mode_t mode = mode_for("/" / path, request);
  const Draft draft(path.parent_path() / request.draft);
  const Fd file(::open(draft.path.c_str(), O_WRONLY | O_CREAT | O_EXCL, 0600));
  if (!file) throw_file_error(("/" / path).string());
  check_place(draft.path, "/" / path);
  set_attributes(file.get(), request.attributes);
  ::fchmod(file.get(), mode);
  for (std::string bytes; !(bytes = read_some(STDIN_FILENO).value_or("")).empty();) {
    errno = ENOSPC;
    if (::write(file.get(), bytes.data(), bytes.size()) != std::ssize(bytes))
      throw_file_error(("/" / path).string());
  }
  await_commit();
  move_into_place(draft.path, "/" / path);
}

void put_tar(int root, const fs::path& path, Bytes max_bytes, const fs::path& draft_path) {
  make_folder_beneath(root, path);
  const Draft draft(draft_path);
  extract_tar(STDIN_FILENO, make_folder_beneath(root, draft_path).get(), max_bytes);
  await_commit();
  check_place(draft.path, "/" / path);
  move_into_place(draft.path, "/" / path);
}

void print(std::string_view bytes) { write_all(STDOUT_FILENO, bytes, "to the host"); }

void get(int root, const std::string& path) {
  const Fd file = open_no_links(root, path, O_RDONLY | O_NONBLOCK);
  struct stat status{};
  ::fstat(file.get(), &status);
  if (S_ISDIR(status.st_mode)) throw is_a_folder(path);
  if (!S_ISREG(status.st_mode))
    throw RequestError(400, "special_file", to_text("/" + path) + " is not a regular file");
  for (std::string bytes; !(bytes = read_some(file.get(), "the file").value_or("")).empty();) print(bytes);
}

void remove(int root, const fs::path& path) {
  open_no_links(root, path.parent_path(), O_PATH | O_DIRECTORY);
  // A folder that can't be removed itself, such as /tmp, must not be emptied first.
  if (fs::exists(fs::symlink_status("/" / path)) && ::access(("/" / path).parent_path().c_str(), W_OK) != 0)
    throw_file_error(("/" / path).string());
  if (fs::remove_all("/" / path) == 0) throw_file_error(("/" / path).string(), ENOENT);
}

void print_entry(const fs::path& path) {
  const Json entry = describe_file(path, path, true);
  if (entry.is_null()) throw_file_error(path.string(), errno == ENOTDIR ? ENOENT : errno);
  print(to_text(entry));
}

void make_folder(int root, const fs::path& path) {
  if (fs::is_directory("/" / path))
    throw RequestError(409, "folder_exists", to_text(("/" / path).string()) + " is there already");
  make_folder_beneath(root, path);
  print_entry("/" / path);
}

// Each writable folder is a file system of its own, and rename(2) doesn't cross those.
void move_file(const fs::path& from, const fs::path& to) {
  if (!fs::exists(fs::symlink_status(from))) throw_file_error(from.string(), ENOENT);
  fs::create_directories(to.parent_path());
  if (::rename(from.c_str(), to.c_str()) != 0) {
    if (errno != EXDEV || ::access(from.parent_path().c_str(), W_OK) != 0) throw_file_error(to.string());
    const Draft draft(to.parent_path() / (std::string(files::kDraftPrefix) + random_hex(8)));
    fs::copy(from, draft.path, fs::copy_options::recursive | fs::copy_options::copy_symlinks);
    fs::rename(draft.path, to);
    fs::remove_all(from);
  }
  print_entry(to);
}

// The request's path, relative to "/". An operation on a name, and not on its content, keeps the last link.
fs::path resolved(const files::Request& request) {
  fs::path path = request.path;
  if (!request.follows_links) return path.relative_path();
  std::error_code unresolved;
  const auto real = [&](const fs::path& given) {
    const fs::path found = fs::weakly_canonical(given, unresolved);
    return unresolved ? given : found;
  };
  const std::string_view operation = request.operation;
  if (operation == files::kStat || operation == files::kMove || operation == files::kRemove)
    return (real(path.parent_path()) / path.filename()).relative_path();
  path = real(path);
  // A link to a file that isn't there yet.
  if (fs::is_symlink(path, unresolved)) path = real(path.parent_path() / fs::read_symlink(path));
  return path.relative_path();
}

void perform(const files::Request& request) {
  const std::string_view operation = request.operation;
  const fs::path path = resolved(request);
  const Fd root = open_file("/", O_PATH | O_DIRECTORY);
  const auto folder = [&] { return open_no_links(root.get(), path, O_RDONLY | O_DIRECTORY); };
  if (request.discards)
    return remove(root.get(), (operation == files::kPut ? path.parent_path() : path) / request.draft);
  if (operation == files::kPut) put(root.get(), path, request);
  if (operation == files::kPutTar) put_tar(root.get(), path, request.number, path / request.draft);
  if (operation == files::kGet) get(root.get(), path);
  if (operation == files::kGetTar) write_tar(folder().get(), OutwardLinks::kKeep, print);
  if (operation == files::kRemove) remove(root.get(), path);
  if (operation == files::kStat) print_entry("/" / path);
  if (operation == files::kMakeFolder) make_folder(root.get(), path);
  if (operation == files::kMove) move_file("/" / path, request.destination);
  if (operation == files::kSave) save_folder(folder().get(), Zstd::kYes, print);
  if (operation == files::kRestore) restore_folder(STDIN_FILENO, folder().get());
  if (operation == files::kCopy) copy_folder("/" / path, request.destination);
  if (operation == files::kList && folder())
    print(to_text(list_folder("/" / path, request.number, request.detailed)));
  if (operation == files::kWatch && folder()) watch_folder("/" / path, request.number == 1, request.detailed);
}

}  // namespace

int move_files(const Strings& arguments) {
  try {
    try {
      perform(files::Request::parse(arguments));
      return 0;
    } catch (const fs::filesystem_error& failure) {
      throw_file_error(failure.path1().string(), failure.code().value());
    }
  } catch (const RequestError& error) {
    write_all(STDERR_FILENO,
              to_text({{"status", error.status}, {"code", error.code}, {"message", error.what()}}),
              "to the host");
    return 1;
  }
}

}  // namespace mcpsidecar::guest
