#include "mcpsidecar/spec/toolchains.hpp"

#include <algorithm>
#include <set>

#include "mcpsidecar/base/pattern.hpp"

namespace mcpsidecar::spec {
namespace {

// These hold other people's projects, or files for a side task.
const Strings kOtherProjects{".*",   "node_modules", "vendor", "third_party", "target",  "build",
                             "dist", "venv",         "doc",    "docs",        "example", "examples",
                             "test", "tests",        "fuzz",   "scripts"};

void list_files(const fs::path& project, const fs::path& folder, std::set<std::pair<bool, fs::path>>& files) {
  constexpr size_t kMostEntries = 2000;
  std::error_code unreadable;
  size_t count = 0;
  for (fs::directory_iterator entry(project / folder, unreadable), end;
       entry != end && ++count <= kMostEntries; entry.increment(unreadable)) {
    const fs::path name = entry->path().filename();
    if (!fs::is_directory(entry->symlink_status(unreadable)))
      files.emplace(!folder.empty(), folder / name);
    else if (folder.empty() && !any_pattern_matches(kOtherProjects, name.native()))
      list_files(project, name, files);
  }
}

}  // namespace

const std::vector<Toolchain>& all_toolchains() {
  static const std::vector<Toolchain> kToolchains{
      // Debian's images have Python and pip already.
      {.name = "python",
       .markers = {"pyproject.toml", "setup.py", "setup.cfg", "requirements*.txt", "Pipfile", "*.py"},
       .registry = "pypi"},
      {.name = "uv", .markers = {"uv.lock", "uv.toml"}, .pip = {"uv==0.13.15"}, .registry = "pypi"},
      {.name = "node", .markers = {"package.json"}, .apt = {"nodejs", "npm"}, .registry = "npm"},
      {.name = "rust",
       .markers = {"Cargo.toml"},
       // Debian updates these for its browsers. Its plain rustc is too old for many crates.
       .apt = {"cargo-web", "gcc", "libc6-dev", "pkg-config", "rust-web-clippy", "rustc-web", "rustfmt-web"},
       // Without a lock file, cargo would pick versions that need a newer compiler than Debian's.
       .environment = {{"CARGO_RESOLVER_INCOMPATIBLE_RUST_VERSIONS", "fallback"}},
       .registry = "crates"},
      {.name = "go", .markers = {"go.mod"}, .apt = {"gcc", "golang-go", "libc6-dev"}, .registry = "go"},
      {.name = "maven",
       .markers = {"pom.xml"},
       .apt = {"default-jdk-headless", "maven"},
       .registry = "maven"},
      {.name = "gradle",
       .markers = {"build.gradle", "build.gradle.kts", "settings.gradle", "settings.gradle.kts"},
       .apt = {"default-jdk-headless", "gradle"},
       .registry = "maven"},
      {.name = "c",
       .markers = {"CMakeLists.txt", "meson.build", "configure.ac", "*.c", "*.cc", "*.cpp"},
       .apt = {"autoconf", "automake", "build-essential", "cmake", "libtool", "meson", "ninja-build",
               "pkg-config", "python3-dev"}},
  };
  return kToolchains;
}

std::vector<DetectedToolchain> detect_toolchains(const fs::path& project) {
  // Those at the top come first.
  std::set<std::pair<bool, fs::path>> files;
  list_files(project, "", files);
  std::vector<DetectedToolchain> found;
  for (const Toolchain& toolchain : all_toolchains()) {
    for (const std::string& marker : toolchain.markers) {
      const auto match = std::ranges::find_if(
          files, [&](const auto& file) { return glob_matches(marker, file.second.filename().native()); });
      if (match == files.end()) continue;
      found.push_back({&toolchain, match->second});
      break;
    }
  }
  return found;
}

}  // namespace mcpsidecar::spec
