#pragma once

#include <string>
#include <vector>

#include "mcpsidecar/base/json.hpp"
#include "mcpsidecar/base/units.hpp"
#include "mcpsidecar/spec/limits.hpp"
#include "mcpsidecar/spec/relay.hpp"
#include "mcpsidecar/spec/spec.hpp"
#include "mcpsidecar/spec/syscall_grants.hpp"

namespace mcpsidecar::policy {

// A Landlock rule for a path and everything under it. `access` is some of the letters r, w and x,
// or l, which lets folders be listed and no file be read.
struct PathRule {
  std::string path;
  std::string access;

  bool operator==(const PathRule&) const = default;
};

void to_json(Json& json, const PathRule& rule);
// A special PathRule path that stands for every top-level entry of the image except /dev, /proc and /sys.
inline constexpr std::string_view kWholeImage = "/*";

// A tmpfs or a volume that is mounted in the sandbox.
struct Folder {
  static constexpr Bytes kBytesPerInode = 8 * kKiB;
  std::string path;
  Bytes size = 0;
  // Whether Landlock lets the command write there. The supervisor always can.
  bool writable = true;
  bool executable = false;
  // The volume's name, or empty for a tmpfs. Nothing holds a volume to `size`, so the host watches its usage.
  std::string volume;
  // The paths, at or under `path`, that start with what the image has there.
  Strings from_image;

  [[nodiscard]] std::uint64_t inodes() const;
};

// The key of [limits] that sets the size of a workload's writable folder.
std::string_view limit_key_of(const Folder& folder);

// The limits, folders, file access, system calls and relays that confine one container's command.
struct Confinement {
  spec::Limits limits;
  std::vector<Folder> folders;
  // The paths that the command may use in the image, /proc, /sys and /dev.
  std::vector<PathRule> system_paths;
  spec::SyscallGrants syscalls;
  std::vector<spec::Relay> relays;
  // Whether the container has no interface but loopback, and reaches Squid and the sidecar over the links.
  bool loopback_only = false;
  // Whether passing the memory limit kills the largest processes, and not all of them.
  bool kills_largest = false;

  // The Landlock policy: `system_paths` and the folders.
  [[nodiscard]] std::vector<PathRule> landlock_rules() const;
  // The cgroup's memory limit. tmpfs pages count against it, so it includes room for every folder to be full.
  [[nodiscard]] Bytes hard_memory() const;
  // In hundredths of a CPU, rounded down. Under systemd, runc would round any finer quota up, past the limit.
  [[nodiscard]] std::uint64_t cpu_percent() const;
  // The cgroup's process limit, which counts the supervisor too.
  [[nodiscard]] std::uint64_t hard_pids() const { return limits.pids + 1; }
  [[nodiscard]] Bytes file_size() const;
  [[nodiscard]] const Folder& folder(std::string_view path) const;
};

// The paths that any program needs, such as /usr, /etc and /dev/null.
std::vector<PathRule> common_system_paths();

// For a workload or a stdio MCP server.
Confinement workload_confinement(const spec::Spec& spec, std::vector<spec::Relay> relays);

// For the servers built into this binary: the sidecar, and the demo's mock upstreams.
Confinement builtin_server_confinement();

}  // namespace mcpsidecar::policy
