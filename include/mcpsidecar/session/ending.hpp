#pragma once

#include "mcpsidecar/runtime/execution.hpp"

namespace mcpsidecar::session {

// How a session's command ended, as its client and the audit log get it.
struct Ending {
  // exited, signaled, timeout, cancelled, out_of_memory, disk_full, process_limit, not_started or
  // sandbox_lost.
  std::string outcome;
  // As a shell would report it: 128 + N for signal N.
  int exit_code = 0;
  std::string detail;
  Milliseconds duration{0};
  // How much the command wrote, including output that was truncated.
  Bytes stdout_bytes = 0;
  Bytes stderr_bytes = 0;

  [[nodiscard]] Json describe() const;
};

// Waits until the command has started or ended, and returns whether it started. Throws at the timeout.
bool await_start(const runtime::Execution& execution, const Timeout& timeout);

// A terminal's output counts as stdout. Waits for the command with Execution::finish, and converts the result
// to an Ending.
Ending await_ending(const runtime::Execution& execution, const runtime::Execution::Sink& sink,
                    const std::stop_token& stop = {});

}  // namespace mcpsidecar::session
