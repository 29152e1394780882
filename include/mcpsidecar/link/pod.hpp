#pragma once

#include <string_view>

namespace mcpsidecar::link {

// The internal subcommands that this binary runs in a session's pod.
namespace pod {

// The init container, which copies this binary into a volume. Arguments: the server's build id, and the
// number of writable volumes.
inline constexpr std::string_view kPrepare = "internal-pod-deliver";
// A second init container, in the session's image, which fills volumes with that image's folders. Arguments:
// pairs of a source and a destination.
inline constexpr std::string_view kSeed = "internal-pod-seed";
// PID 1 of the sandbox. Arguments: the seconds to wait for the link, the limits on processes and on open
// files, and the syscall grants.
inline constexpr std::string_view kSupervise = "internal-pod-supervisor";
// PID 1 of a second container, which exists only for `kubectl exec` to run kRelay in. If the relay ran in the
// sandbox's container, a sandboxed command could kill it.
inline constexpr std::string_view kExecTarget = "internal-pod-door";
// The command that `kubectl exec` runs. It passes its stdio to the supervisor, which uses that as the link.
inline constexpr std::string_view kRelay = "internal-pod-relay";

// Where the init container mounts the volumes: kBinaryVolume, and each writable volume under its number.
inline constexpr const char* kVolumes = "/delivery";
inline constexpr const char* kBinaryVolume = "binary";
// A volume's root directory belongs to root, so the sandbox mounts this subfolder, which its user owns.
inline constexpr const char* kOwnFolder = "own";

}  // namespace pod

}  // namespace mcpsidecar::link
