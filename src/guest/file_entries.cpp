#include "mcpsidecar/guest/file_entries.hpp"

#include <fcntl.h>
#include <sys/stat.h>
#include <sys/xattr.h>
#include <unistd.h>

#include <nlohmann/json.hpp>

#include "mcpsidecar/archive/tar.hpp"

namespace mcpsidecar::guest {
namespace {

constexpr size_t kMaxListed = 10'000;

const char* type_name(mode_t mode) {
  if (S_ISDIR(mode)) return "directory";
  if (S_ISREG(mode)) return "file";
  return S_ISLNK(mode) ? "link" : "other";
}

// In a pod, the session's user has no name.
std::string owner_name(unsigned id, unsigned own) {
  if (id == own) return "user";
  return id == 0 ? "root" : std::to_string(id);
}

Json attributes_of(const fs::path& path) {
  constexpr std::string_view kNamespace = "user.";
  std::array<char, 4 * kKiB> names;
  std::array<char, 4 * kKiB> value;
  Json attributes = Json::object();
  const ssize_t length = std::max<ssize_t>(::llistxattr(path.c_str(), names.data(), names.size()), 0);
  for (const std::string_view name : split({names.data(), static_cast<size_t>(length)}, '\0')) {
    if (!name.starts_with(kNamespace)) continue;
    if (const ssize_t size = ::lgetxattr(path.c_str(), name.data(), value.data(), value.size()); size >= 0)
      attributes[std::string(name.substr(kNamespace.size()))] =
          std::string(value.data(), static_cast<size_t>(size));
  }
  return attributes;
}

void add_entries(const fs::path& folder, const std::string& prefix, std::uint64_t depth, bool detailed,
                 Json& listing) {
  const Fd opened(::open(folder.c_str(), O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC));
  if (!opened) return;
  for (const std::string& name : names_in(opened.get())) {
    if (listing["entries"].size() == kMaxListed || prefix.size() + name.size() > kMaxPathLength) {
      listing["truncated"] = true;
      continue;
    }
    const Json entry = describe_file(folder / name, prefix + name, detailed);
    if (entry.is_null()) continue;
    listing["entries"].push_back(entry);
    if (entry["type"] == "directory" && depth > 1)
      add_entries(folder / name, prefix + name + "/", depth - 1, detailed, listing);
  }
}

}  // namespace

Json describe_file(const fs::path& path, const std::string& shown, bool detailed) {
  struct stat status{};
  if (::lstat(path.c_str(), &status) != 0) return nullptr;
  const auto modified =
      std::chrono::seconds(status.st_mtim.tv_sec) + std::chrono::nanoseconds(status.st_mtim.tv_nsec);
  Json entry{{"path", shown},
             {"type", type_name(status.st_mode)},
             {"size", S_ISDIR(status.st_mode) && !detailed ? 0 : status.st_size},
             {"executable", S_ISREG(status.st_mode) && (status.st_mode & S_IXUSR) != 0},
             {"modified_utc", utc_timestamp(std::chrono::system_clock::time_point(modified))}};
  if (!detailed) return entry;
  entry.update({{"mode", status.st_mode & 0777U},
                {"owner", owner_name(status.st_uid, ::getuid())},
                {"group", owner_name(status.st_gid, ::getgid())},
                {"attributes", attributes_of(path)}});
  if (!S_ISLNK(status.st_mode)) return entry;
  std::error_code gone;
  entry["target"] = (path.parent_path() / fs::read_symlink(path, gone)).lexically_normal().string();
  if (::stat(path.c_str(), &status) == 0) entry["target_type"] = type_name(status.st_mode);
  return entry;
}

Json list_folder(const fs::path& folder, std::uint64_t depth, bool detailed) {
  Json listing{{"entries", Json::array()}, {"truncated", false}};
  add_entries(folder, "", depth, detailed, listing);
  return listing;
}

}  // namespace mcpsidecar::guest
