#include "mcpsidecar/guest/procfs.hpp"

#include <fmt/format.h>

#include "mcpsidecar/base/files.hpp"
#include "mcpsidecar/base/text.hpp"

namespace mcpsidecar::guest {

bool is_listening(std::uint16_t port) {
  // The local port, an empty peer, and the state LISTEN.
  return contains(try_read_file("/proc/net/tcp").value_or(""), fmt::format(":{:04X} 00000000:0000 0A", port));
}

size_t count_sockets(pid_t pid) {
  size_t count = 0;
  std::error_code gone;
  for (fs::directory_iterator entry(fmt::format("/proc/{}/fd", pid), gone), end; entry != end;
       entry.increment(gone)) {
    if (fs::read_symlink(entry->path(), gone).string().starts_with("socket:")) ++count;
  }
  return count;
}

bool is_sleeping(pid_t pid) {
  return contains(try_read_file(fmt::format("/proc/{}/status", pid)).value_or(""), "\nState:\tS");
}

}  // namespace mcpsidecar::guest
