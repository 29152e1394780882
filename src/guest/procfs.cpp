#include "mcpsidecar/guest/procfs.hpp"

#include <fmt/format.h>

#include "mcpsidecar/base/files.hpp"
#include "mcpsidecar/base/text.hpp"

namespace mcpsidecar::guest {

bool is_listening(std::uint16_t port) {
  // The local address, an empty peer, and the state LISTEN. A relay may have the same port on loopback.
  const std::string table = try_read_file("/proc/net/tcp").value_or("");
  return std::ranges::any_of(split(table, '\n'), [&](std::string_view line) {
    return contains(line, fmt::format(":{:04X} 00000000:0000 0A", port)) && !contains(line, " 0100007F:");
  });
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
