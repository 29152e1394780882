#include "mcpsidecar/guest/cgroup.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <array>

#include "mcpsidecar/base/error.hpp"
#include "mcpsidecar/base/text.hpp"

namespace mcpsidecar::guest {
namespace {

std::uint64_t counter(const Fd& file, std::string_view name) {
  std::array<char, 8192> buffer;
  const ssize_t size = ::pread(file.get(), buffer.data(), buffer.size(), 0);
  if (size < 0) throw system_error("read", "the memory cgroup");
  for (const std::string_view line : split({buffer.data(), static_cast<size_t>(size)}, '\n')) {
    const auto [key, value] = split_once(line, ' ');
    if (const auto number = parse_unsigned(value); key == name && number) return *number;
  }
  throw Error("read", "the memory cgroup", "it has no counter named " + std::string(name));
}

}  // namespace

MemoryCgroup::MemoryCgroup(const fs::path& root) : unified_(fs::exists(root / "memory.events")) {
  if (!unified_ && !fs::exists(root / "memory/memory.stat")) {
    throw Error("limit", "memory", "the container has no memory cgroup",
                "enable the kernel's memory controller; rootless Docker needs cgroup v2 with systemd");
  }
  statistics_ = open_file(root / (unified_ ? "memory.stat" : "memory/memory.stat"), O_RDONLY);
  events_ = open_file(root / (unified_ ? "memory.events" : "memory/memory.oom_control"), O_RDONLY);
}

Bytes MemoryCgroup::anonymous() const { return counter(statistics_, unified_ ? "anon" : "total_rss"); }

std::uint64_t MemoryCgroup::oom_kills() const { return counter(events_, "oom_kill"); }

}  // namespace mcpsidecar::guest
