#pragma once

#include "mcpsidecar/base/files.hpp"
#include "mcpsidecar/base/units.hpp"

namespace mcpsidecar::guest {

// The container's memory cgroup, version 1 or 2.
class MemoryCgroup {
 public:
  // Throws if there is none to read.
  explicit MemoryCgroup(const fs::path& root = "/sys/fs/cgroup");

  // What processes have allocated: no page cache, and no files on a tmpfs.
  [[nodiscard]] Bytes anonymous() const;
  // How many processes the kernel has killed for memory.
  [[nodiscard]] std::uint64_t oom_kills() const;

 private:
  bool unified_;
  Fd statistics_;
  Fd events_;
};

}  // namespace mcpsidecar::guest
