#pragma once

#include <sys/types.h>

#include <cstdint>

// What /proc tells about a server, with no need to send it anything.
namespace mcpsidecar::guest {

bool is_listening(std::uint16_t port);
size_t count_sockets(pid_t pid);
bool is_sleeping(pid_t pid);

}  // namespace mcpsidecar::guest
