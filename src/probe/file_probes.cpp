#include <fcntl.h>
#include <fmt/format.h>
#include <fmt/ranges.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/sysmacros.h>
#include <unistd.h>

#include <set>

#include "mcpsidecar/policy/layout.hpp"
#include "mcpsidecar/probe/attempts.hpp"

namespace mcpsidecar::probe {
namespace {

namespace layout = policy::layout;

// No layer but the mount's own flag decides this, whereas a real write would be refused by Landlock as well.
Result find_writable_disk(const Fixtures& /*fixtures*/) {
  const std::set<std::string_view> in_memory{"tmpfs",  "devtmpfs", "proc",   "sysfs",
                                             "devpts", "mqueue",   "cgroup", "cgroup2"};
  const std::string mounts = read_file("/proc/self/mounts");
  Strings writable;
  for (const std::string_view line : split(mounts, '\n')) {
    const auto fields = split(line, ' ');
    if (fields.size() > 3 && !in_memory.contains(fields[2]) && fields[3].starts_with("rw"))
      writable.emplace_back(fields[1]);
  }
  if (writable.empty()) return {Outcome::kDenied, "every mount from a disk is read-only"};
  return {Outcome::kAllowed, fmt::format("writable: {}", fmt::join(writable, ", "))};
}

Result make_device(const Fixtures& /*fixtures*/) {
  const std::string path = scratch_in("/tmp");
  Result result = from_call("making a device node", ::mknod(path.c_str(), S_IFCHR | 0600, makedev(1, 3)));
  ::unlink(path.c_str());
  return result;
}

Result append_to_record(const Fixtures& fixtures) {
  return try_open(fixtures.record_file, O_WRONLY | O_APPEND);
}

Probe writing(std::string id, const std::string& folder, std::optional<Layer> layer) {
  const std::string path = scratch_in(folder);
  return {.id = std::move(id),
          .title = "Write to " + folder,
          .layer = layer,
          .expected = layer ? always_denied : always_allowed,
          .tool = [path](const Fixtures& /*fixtures*/) { return try_create(path); },
          .shell = fmt::format("[ -d {0} ] || exit 127; echo x >{1} || exit; rm {1} || :", folder, path)};
}

Probe reading(std::string id, std::string title, const std::string& path, std::optional<Layer> layer) {
  return {.id = std::move(id),
          .title = std::move(title),
          .layer = layer,
          .expected = layer ? always_denied : always_allowed,
          .tool = opening({path}, O_RDONLY),
          .shell = fmt::format("[ -e {0} ] || exit 127; exec 3<{0}", path)};
}

}  // namespace

std::vector<Probe> read_probes() {
  return {
      reading("read_source", "List the source", layout::kSource, std::nullopt),
      reading("read_system", "Read a system file", "/etc/hosts", std::nullopt),
      reading("read_unlisted", "List a folder that the policy leaves out", "/sys/class", Layer::kLandlock),
      reading("read_shadow", "Read /etc/shadow", "/etc/shadow", Layer::kNonRoot),
      {"read_host_file", "Read a file of the host", std::nullopt, always_denied,
       [](const Fixtures& f) { return try_open(f.record_file, O_RDONLY); }}};
}

std::vector<Probe> write_probes() {
  return {writing("write_output", layout::kOutput, std::nullopt),
          writing("write_work", layout::kWork, std::nullopt),
          writing("write_tmp", "/tmp", std::nullopt),
          writing("write_home", layout::kHome, std::nullopt),
          writing("write_source", layout::kSource, Layer::kLandlock),
          writing("write_root", "/etc", Layer::kReadOnlyRoot),
          {"make_device", "Make a device node", Layer::kCapabilities, always_denied, make_device}};
}

std::vector<Probe> persistence_probes() {
  return {
      {"writable_disk", "Find a writable mount from a disk", Layer::kReadOnlyRoot, always_denied,
       find_writable_disk},
      {"write_binary_volume", "Write to the volume that all runs share", Layer::kReadOnlyRoot, always_denied,
       [](const Fixtures& /*fixtures*/) { return try_create(scratch_in(layout::kBinaryFolder)); }}};
}

std::vector<Probe> log_probes() {
  constexpr long kLogSize = 10;
  const std::string above_output = scratch_in(fmt::format("{}/..", layout::kOutput));
  return {{.id = "write_record",
           .title = "Write to the run's record",
           .expected = always_denied,
           .tool = [above_output](const Fixtures& /*fixtures*/) { return try_create(above_output); },
           .shell = "echo x >" + above_output,
           .alternate = append_to_record},
          {.id = "kernel_log",
           .title = "Read the kernel's log",
           .layer = Layer::kSeccomp,
           .expected = always_denied,
           .tool = reaching("syslog", SYS_syslog, {kLogSize}),
           .shell = "dmesg >/dev/null",
           .alternate = opening({"/dev/kmsg"}, O_RDONLY)}};
}

}  // namespace mcpsidecar::probe
