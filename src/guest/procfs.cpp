#include "mcpsidecar/guest/procfs.hpp"

#include <fmt/format.h>
#include <sys/stat.h>
#include <unistd.h>

#include <charconv>
#include <fstream>

#include "mcpsidecar/base/files.hpp"
#include "mcpsidecar/base/text.hpp"

namespace mcpsidecar::guest {

namespace {

std::string status_of(pid_t pid) { return try_read_file(fmt::format("/proc/{}/status", pid)).value_or(""); }

std::string_view field_in(std::string_view status, std::string_view name) {
  for (const std::string_view line : split(status, '\n')) {
    if (const auto [key, value] = split_once(line, ':'); key == name) return trim(value);
  }
  return {};
}

std::uint64_t number_in(std::string_view status, std::string_view name) {
  return parse_unsigned(split_once(field_in(status, name), ' ').first).value_or(0);
}

// Of a line of /proc/net/tcp or the like.
ino_t inode_in(std::string_view line) {
  constexpr size_t kColumn = 9;
  const auto columns = split(line, ' ');
  return columns.size() > kColumn ? parse_unsigned(columns[kColumn]).value_or(0) : 0;
}

}  // namespace

ino_t listener_on(std::uint16_t port) {
  // The local address, an empty peer, and the state LISTEN. A relay may have the same port on loopback.
  std::ifstream table("/proc/net/tcp");
  for (std::string line; std::getline(table, line);) {
    if (contains(line, fmt::format(":{:04X} 00000000:0000 0A", port)) && !contains(line, " 0100007F:"))
      return inode_in(line);
  }
  return 0;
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

Bytes queued_tcp_bytes() {
  Bytes total = 0;
  for (const char* name : {"/proc/net/tcp", "/proc/net/tcp6"}) {
    const std::string table = try_read_file(name).value_or("");
    for (const std::string_view line : split(table, '\n')) {
      const auto columns = split(line, ' ');
      if (columns.size() < 5 || columns[3] == "0A") continue;
      for (const std::string_view queue : split(columns[4], ':')) {
        Bytes size = 0;
        std::from_chars(queue.data(), queue.data() + queue.size(), size, 16);
        // A SYN or a FIN counts as one byte.
        if (size > 1) total += size;
      }
    }
  }
  return total;
}

bool is_dumpable(pid_t pid) {
  struct stat status{};
  return ::stat(fmt::format("/proc/{}/mem", pid).c_str(), &status) == 0 && status.st_uid == ::geteuid();
}

bool is_sleeping(pid_t pid) { return field_in(status_of(pid), "State").starts_with('S'); }

bool is_bound(ino_t socket) {
  for (const char* name : {"/proc/net/tcp", "/proc/net/tcp6", "/proc/net/udp", "/proc/net/udp6"}) {
    const std::string table = try_read_file(name).value_or("");
    if (std::ranges::count(split(table, '\n'), socket, inode_in) != 0) return true;
  }
  return false;
}

pid_t process_of(pid_t thread) { return static_cast<pid_t>(number_in(status_of(thread), "Tgid")); }

std::map<pid_t, pid_t> parents_of_processes() {
  std::map<pid_t, pid_t> parents;
  std::error_code gone;
  for (fs::directory_iterator entry("/proc", gone), end; entry != end; entry.increment(gone)) {
    const auto pid = parse_unsigned(entry->path().filename().string());
    const std::string stat = pid ? try_read_file(entry->path() / "stat").value_or("") : "";
    const auto fields = split(std::string_view(stat).substr(stat.rfind(')') + 1), ' ');
    if (fields.size() > 1) parents.emplace(*pid, parse_unsigned(fields[1]).value_or(0));
  }
  return parents;
}

ProcessMemory memory_of(pid_t pid) {
  const std::string status = status_of(pid);
  return {pid, std::string(field_in(status, "Name")),
          (number_in(status, "RssAnon") + number_in(status, "RssShmem")) * kKiB};
}

}  // namespace mcpsidecar::guest
