#pragma once

#include <sys/types.h>

#include <array>
#include <optional>

#include "mcpsidecar/base/error.hpp"
#include "mcpsidecar/base/fd.hpp"
#include "mcpsidecar/guest/cgroup.hpp"
#include "mcpsidecar/link/frame.hpp"
#include "mcpsidecar/link/messages.hpp"

namespace mcpsidecar::guest {

// The start of a command, from fork to exec. The child calls exec only after each layer is found to be in
// force or waived. Another process in the sandbox can stop the child at any point, so no method blocks on it.
class Launch {
 public:
  struct Progress {
    // Set once, before the command may run.
    std::optional<link::CheckReport> check;
    // At most one of these two is set, and either ends the launch.
    std::optional<link::ExitReport> failure;
    bool started = false;
  };

  // Forks. If that fails, `pid` stays 0 and advance() says why. Destroying a launch before the check has
  // passed makes its process exit.
  explicit Launch(link::ExecRequest request);

  // Readable when advance() has something to do.
  [[nodiscard]] int fd() const { return child_.get(); }
  Progress advance(const Cgroup& cgroup);

  // The child's pid. With ExecRequest::own_tree, the child is the subreaper, and it writes the command's wait
  // status to `report`.
  pid_t pid = 0;
  Fd report;
  // The pid of the command itself, once it has been checked.
  pid_t command_pid = 0;
  // The supervisor's end of each stream, by link::Channel.
  std::array<Fd, link::kChannels> pipes;

 private:
  void fork_child();
  void read_child(const Cgroup& cgroup, Progress& progress);

  link::ExecRequest request_;
  Fd child_;
  std::optional<link::ExitReport> fork_failure_;
  bool checked_ = false;
};

// The report of a command that wasn't started because it couldn't be contained.
link::ExitReport not_contained(const std::exception& why);

}  // namespace mcpsidecar::guest
