#pragma once

#include <optional>
#include <set>
#include <string>
#include <vector>

#include "mcpsidecar/base/endpoint.hpp"
#include "mcpsidecar/base/environment.hpp"
#include "mcpsidecar/base/text.hpp"
#include "mcpsidecar/policy/confinement.hpp"
#include "mcpsidecar/spec/layers.hpp"

// The payloads of the link. Each decode() throws on what it can't accept.
namespace mcpsidecar::link {

struct ExpectedMount {
  // The host's path, for messages.
  std::string source;
  std::string target;
  bool writable = false;
};

struct SandboxSettings {
  // When the sandbox's processes use more memory than this, the supervisor kills all of them, or the largest.
  Bytes memory = 0;
  bool kills_largest = false;
  // The folder to sync to the host, if any, and the most that the host will take.
  std::string output_folder;
  Bytes output_bytes = 0;
  std::uint64_t output_files = 0;
  // Where the supervisor listens from the start. The host decides where each connection goes.
  std::vector<Endpoint> listeners;
  // Whether the supervisor answers DNS queries, by asking the host.
  bool has_resolver = false;
  // The ports at which it may listen on an address other than 127.0.0.1. A command can still bind them.
  std::set<std::uint16_t> shared_ports;
  // No command starts unless the sandbox's user can use each of these.
  std::vector<ExpectedMount> mounts;

  [[nodiscard]] std::string encode() const;
  static SandboxSettings decode(std::string_view payload);
};

// A TCP connection on a sandbox's loopback.
struct ConnectionEnds {
  std::uint32_t source = 0;
  Endpoint destination;

  [[nodiscard]] std::string encode() const;
  static ConnectionEnds decode(std::string_view payload);
};

// The host's answer to a lookup.
struct Resolution {
  // 0 if there is no such name.
  std::uint32_t address = 0;
  // The supervisor listens on these at that address before it answers.
  std::set<std::uint16_t> ports;

  [[nodiscard]] std::string encode() const;
  static Resolution decode(std::string_view payload);
};

// Something that a supervisor did or found, which the user should know.
struct Notice {
  enum class Kind : std::uint8_t {
    kKilledForMemory,  // `subject` is the process's name, and `size` the memory that it had
    kPortsNotShared,   // `subject` is the cause
    kUnsentData,       // `size` is the number of bytes that were still queued
    kNoResolver,       // `subject` is the cause
  };

  Kind kind;
  std::string subject;
  Bytes size = 0;

  [[nodiscard]] std::string encode() const;
  static Notice decode(std::string_view payload);
};

// The network that the containment check expects. `address` and `gateway` are empty for a container with no
// network.
struct ExpectedNetwork {
  std::string address;
  // The gateway's address. The check fails if anything answers there.
  std::string gateway;
  // Whether the host found an address of its own on this network. The host reports this because a firewall
  // can hide that address from the container.
  bool host_has_address = false;
};

struct TerminalSize {
  std::uint16_t rows = 0;
  std::uint16_t columns = 0;

  [[nodiscard]] std::string encode() const;
  static TerminalSize decode(std::string_view payload);
};

// A pseudo-terminal to create as the command's stdin and controlling terminal. The flags say whether stdout
// and stderr go to it too.
struct Terminal {
  TerminalSize size;
  bool has_stdout = true;
  bool has_stderr = true;
};

struct ExecRequest {
  Strings argv;
  Environment environment;
  std::string directory = "/";
  // The supervisor applies the restrictions that Docker doesn't, and checks that all of them are in force.
  policy::Confinement confinement;
  // Absent for a container on the outer network, such as Squid's, whose network isn't checked.
  std::optional<ExpectedNetwork> network;
  // The layers that may be missing without stopping the command from starting.
  spec::Layers waived;
  // Adds descriptors 3 and 4, for a server of ours to talk to the host.
  bool control_channel = false;
  // If set, the command counts as started only once this TCP port listens.
  std::uint16_t ready_port = 0;
  // If set, the supervisor kills the command after this long, whatever the host does.
  Milliseconds time_limit{0};
  // Runs the command under its own subreaper, for a sandbox that runs many commands. The time limit, or
  // SIGKILL from the host, then kills only this command's processes. Processes that it leaves behind when it
  // exits keep running, and later commands may signal them.
  bool own_tree = false;
  // Runs it at the lowest CPU priority. The supervisor shares the container's quota, and must get its turn
  // among hundreds of busy processes.
  bool low_priority = false;
  // A pod spec can't limit the number of inodes or processes. In a pod, the check skips the inode limit and
  // reads RLIMIT_NPROC in place of the cgroup's process limit.
  bool in_pod = false;
  // Sets the variables by which tools size their thread pools, if the CPU limit is below the machine's count.
  bool shows_cpu_limit = false;
  std::optional<Terminal> terminal;

  [[nodiscard]] std::string encode() const;
  static ExecRequest decode(std::string_view payload);
};

struct LayerCheck {
  spec::Layer layer;
  bool in_force = false;
  std::string evidence;
};

struct CheckReport {
  std::vector<LayerCheck> checks;
  std::uint64_t microseconds = 0;

  [[nodiscard]] std::string encode() const;
  static CheckReport decode(std::string_view payload);
};

struct ExitReport {
  enum class Kind : std::uint8_t {
    kExited,
    kSignaled,
    kOutOfMemory,
    kTimedOut,
    kNotFound,
    kNotExecutable,
    kNoProcess,
    kNotContained
  };

  Kind kind = Kind::kExited;
  // The exit code, or the signal.
  int number = 0;
  // Why the command didn't start, or why the supervisor killed it together with every other process.
  std::string detail;
  // Whether the supervisor signaled the command at the host's request.
  bool was_signaled = false;
  // A writable folder that was seen full while the command ran.
  std::string full_folder;
  // Whether the limit on processes and threads refused one while the command ran.
  bool hit_process_limit = false;
  // The last of the command's processes that was killed for memory, where only the largest are.
  std::string killed_for_memory;

  [[nodiscard]] std::string encode() const;
  static ExitReport decode(std::string_view payload);
};

// The files that the last sync of the output folder did not send.
struct OutputReport {
  struct Skipped {
    std::string path;
    std::string reason;
  };
  static constexpr size_t kMaxListed = 100;

  std::vector<Skipped> skipped;
  std::uint64_t skipped_count = 0;
  // Whether the files exceeded the output limit. Sparse files and hard links can add up to more than their
  // tmpfs holds.
  bool over_limit = false;

  [[nodiscard]] std::string encode() const;
  static OutputReport decode(std::string_view payload);
};

// One step in making a file tree on the other side. Into a sandbox, paths are absolute; out of one, they are
// relative to its output folder, and only regular files travel.
struct FileChange {
  enum class Operation : std::uint8_t {
    kResize,  // create the file if need be, and give it the size `number`
    kWrite,   // put `data` at the offset `number`
    kRemove,
    kDirectory,
    kSymlink,  // to `data`
    kMakeExecutable,
    kLinkTree,  // fill the folder with links to what the folder `data` holds, below `number` levels of
                // folders
  };
  static constexpr size_t kBlockSize = size_t{256} << 10;
  static constexpr size_t kMaxOutputPath = 1024;
  static constexpr size_t kMaxOutputDepth = 32;

  Operation operation;
  std::string_view path;
  std::uint64_t number = 0;
  std::string_view data;

  [[nodiscard]] std::string encode() const;
  // The result points into `payload`.
  static FileChange decode(std::string_view payload);
};

}  // namespace mcpsidecar::link
