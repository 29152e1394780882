#include "mcpsidecar/session/host_files.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <fmt/ranges.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>

#include "mcpsidecar/archive/tar.hpp"
#include "mcpsidecar/base/request_error.hpp"
#include "mcpsidecar/base/scope_guard.hpp"
#include "mcpsidecar/base/text.hpp"
#include "mcpsidecar/link/files.hpp"

namespace mcpsidecar::session {
namespace {

// A destination that ends in a slash, or is empty, is a folder.
std::string with_name(std::string destination, const fs::path& source) {
  return destination.empty() || destination.ends_with('/') ? destination + source.filename().string()
                                                           : std::move(destination);
}

}  // namespace

HostFiles::HostFiles(const std::vector<fs::path>& roots) {
  for (const fs::path& root : roots) {
    const fs::path real = fs::canonical(root);
    const fs::path name = (root / "").lexically_normal().parent_path();
    roots_.push_back({real, real});
    if (name != real) roots_.push_back({name, real});
  }
}

HostFiles::Place HostFiles::locate(const std::string& path) const {
  if (roots_.empty())
    throw RequestError(403, "outside_roots",
                       "this server has no roots, so it reads and writes none of its host's files");
  const fs::path whole =
      ((path.starts_with('/') ? "/" : roots_.front().real) / clean_path(path) / "").parent_path();
  Strings names;
  // Pick the innermost root, since one root may be a symlink inside another.
  const Root* found = nullptr;
  for (const Root& root : roots_) {
    names.push_back(root.name);
    if (std::ranges::mismatch(root.name, whole).in1 == root.name.end() &&
        (found == nullptr || root.name > found->name))
      found = &root;
  }
  if (found != nullptr && is_within(found->real / whole.lexically_relative(found->name), state_root()))
    throw RequestError(403, "outside_roots", to_text(whole.string()) + " is in mcpsidecar's own state");
  if (found != nullptr)
    return {open_file(found->real, O_PATH | O_DIRECTORY),
            clean_path(whole.lexically_relative(found->name).string()), whole};
  throw RequestError(
      403, "outside_roots",
      fmt::format("{} is not under the server's roots: {}", to_text(whole.string()), fmt::join(names, ", ")));
}

std::string HostFiles::copy_file_in(Session& session, const std::string& source,
                                    const std::string& destination) const {
  const Place place = locate(source);
  const Fd file = open_no_links(place.root.get(), place.relative, O_RDONLY | O_NONBLOCK);
  struct stat status{};
  if (::fstat(file.get(), &status) != 0 || !S_ISREG(status.st_mode))
    throw RequestError(400, "special_file", to_text(source) + " is not a regular file");
  const bool is_executable = (status.st_mode & S_IXUSR) != 0;
  const auto put = [&](const std::string& path) {
    ::lseek(file.get(), 0, SEEK_SET);
    return session.upload({.operation = link::files::kPut,
                           .path = with_name(path, place.whole),
                           .number = is_executable ? 0755U : 0644U,
                           .sets_mode = is_executable},
                          [&](const Session::Sink& sink) {
                            for (std::string bytes;
                                 !(bytes = read_some(file.get(), source).value_or("")).empty();)
                              sink(bytes);
                          });
  };
  try {
    return put(destination);
  } catch (const RequestError& error) {
    if (error.code != "is_a_folder") throw;
    return put(destination + "/");
  }
}

std::string HostFiles::copy_folder_in(Session& session, const std::string& source,
                                      std::string destination) const {
  const Place place = locate(source);
  const Fd folder = open_no_links(place.root.get(), place.relative, O_RDONLY | O_DIRECTORY);
  if (is_within(state_root(), real_path(place.whole)))
    throw RequestError(403, "outside_roots",
                       to_text(place.whole.string()) + " holds mcpsidecar's own state; copy a folder in it");
  if (destination.empty()) destination = place.whole.filename();
  return session.upload(
      {link::files::kPutTar, destination, session.terms.limits.disk},
      [&](const Session::Sink& sink) { write_tar(folder.get(), OutwardLinks::kLeaveOut, sink); });
}

std::string HostFiles::copy_file_out(Session& session, const std::string& source, std::string destination,
                                     const std::stop_token& stop) const {
  if (const Place named = locate(destination);
      !destination.empty() &&
      open_beneath(named.root.get(), (named.relative / ".").string(), O_PATH | O_DIRECTORY))
    destination += '/';
  const Place place = locate(with_name(std::move(destination), session.absolute(source)));
  // Git runs hooks and configured commands from .git, so a write there could run code on the host.
  if (std::ranges::any_of(place.relative,
                          [](const fs::path& step) { return lower(step.string()) == ".git"; }))
    throw RequestError(403, "outside_roots", "nothing is written into a .git folder");
  const Fd folder = make_folder_beneath(place.root.get(), place.relative.parent_path());
  const std::string name = place.relative.filename();
  if (struct stat status{};
      name.empty() ||
      (::fstatat(folder.get(), name.c_str(), &status, AT_SYMLINK_NOFOLLOW) == 0 && !S_ISREG(status.st_mode)))
    throw RequestError(409, "path_conflict",
                       to_text(place.whole.string()) + " is there already, and is not a regular file");

  const std::string draft = ".download-" + random_hex(8);
  const Fd file = open_no_links(folder.get(), draft, O_WRONLY | O_CREAT | O_EXCL);
  const ScopeGuard tidy([&] { ::unlinkat(folder.get(), draft.c_str(), 0); });
  Bytes size = 0;
  session.download(
      {link::files::kGet, source},
      [&](std::string_view bytes) {
        size += bytes.size();
        // A sparse file can be far larger than the disk that holds it.
        if (size > session.terms.limits.disk)
          throw RequestError(413, "too_large", "the file is larger than the session's disk");
        write_all(file.get(), bytes, place.whole.string());
      },
      stop);
  if (::renameat(folder.get(), draft.c_str(), folder.get(), name.c_str()) != 0)
    throw_file_error(place.whole.string());
  return place.whole;
}

}  // namespace mcpsidecar::session
