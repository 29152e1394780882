#include "mcpsidecar/guest/home_files.hpp"

#include <unistd.h>

#include <nlohmann/json.hpp>

#include "mcpsidecar/link/home_files.hpp"

namespace mcpsidecar::guest {
namespace {

void set_aside(const fs::path& path) { fs::rename(path, path.string() + ".damaged-" + random_hex(2)); }

// Whatever an earlier workload left in the way must not keep the sandbox from starting.
void make_room(const fs::path& home, const fs::path& file) {
  fs::path path = home;
  for (const fs::path& step : file) {
    path /= step;
    std::error_code unusable;
    const fs::file_type wanted = path == home / file ? fs::file_type::regular : fs::file_type::directory;
    if (!fs::exists(fs::symlink_status(path))) return;
    if (fs::status(path, unusable).type() == wanted)
      fs::permissions(path, fs::perms::owner_all, fs::perm_options::add, unusable);
    if (unusable || fs::status(path).type() != wanted) return set_aside(path);
  }
}

// The agent keeps its own state in such a file, so what is there stays. A file that isn't JSON is set aside.
std::string merged_into(const fs::path& path, const std::string& patch) {
  std::optional<Json> value = fs::is_regular_file(path) ? parse_json(read_file(path)) : Json::object();
  if (!value) set_aside(path);
  value.emplace(value.value_or(Json::object())).merge_patch(Json::parse(patch));
  return to_document(*value);
}

}  // namespace

int write_home_files(const fs::path& home) {
  std::string input;
  for (std::string bytes; !(bytes = read_some(STDIN_FILENO, "stdin").value_or("")).empty();) input += bytes;
  for (const spec::HomeFile& file : link::decode_home_files(input)) {
    const fs::path path = home / file.path;
    make_room(home, file.path);
    make_directories(path.parent_path());
    write_file(path, file.merges ? merged_into(path, file.content) : file.content);
    fs::permissions(path, static_cast<fs::perms>(file.executable ? 0700 : 0600));
  }
  return 0;
}

}  // namespace mcpsidecar::guest
