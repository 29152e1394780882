#pragma once

#include "mcpsidecar/session/ending.hpp"
#include "mcpsidecar/session/session_containers.hpp"

namespace mcpsidecar::session {

class Session;

struct Command {
  Strings argv;
  Environment environment;
  // Absolute, or relative to the session's working directory.
  std::string directory;
  // By default the session's `timeout`, and at most its `max_timeout`.
  std::optional<Milliseconds> timeout;
  // If set, it runs on a terminal of this size.
  std::optional<link::TerminalSize> terminal;
  // A client's own name for a background command.
  std::string tag;
};

// A command that has been recorded and started. It must not outlive its session.
class RunningCommand {
 public:
  RunningCommand(Session& session, const Command& command);
  RunningCommand(const RunningCommand&) = delete;
  RunningCommand& operator=(const RunningCommand&) = delete;
  ~RunningCommand();

  const std::string id = random_hex(8);

  [[nodiscard]] const runtime::Execution& input() const { return execution_.value(); }
  Ending finish(const runtime::Execution::Sink& sink, const std::stop_token& stop);

 private:
  Session& session_;
  SandboxUse use_;
  std::optional<runtime::Execution> execution_;
  bool recorded_ = false;
};

// Runs a command to its end with `input` on its stdin. The result has the fields of its Ending, and up to
// `max_output` bytes of each stream.
Json run_whole(Session& session, const Command& command, std::string_view input, Bytes max_output,
               const std::stop_token& stop);

}  // namespace mcpsidecar::session
