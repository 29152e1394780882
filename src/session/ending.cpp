#include "mcpsidecar/session/ending.hpp"

#include <fmt/format.h>

#include <csignal>
#include <cstring>

namespace mcpsidecar::session {
namespace {

using link::Channel;
using Kind = link::ExitReport::Kind;

std::string memory_kill_in(const link::ExitReport& exit) {
  return fmt::format("the session passed its memory limit, and its largest process{} was killed",
                     exit.killed_for_memory.empty() ? "" : fmt::format(", {},", exit.killed_for_memory));
}

Ending ending_of(const link::ExitReport& exit, Milliseconds time_limit) {
  const int code = exit.kind == Kind::kSignaled ? 128 + exit.number : exit.number;
  switch (exit.kind) {
    case Kind::kTimedOut:
      return {"timeout", 124, "it was killed after " + format_duration(time_limit)};
    case Kind::kOutOfMemory:
      return {"out_of_memory", 128 + SIGKILL, memory_kill_in(exit)};
    case Kind::kNotFound:
      return {"not_started", 127, exit.detail};
    case Kind::kNotExecutable:
      return {"not_started", 126, exit.detail};
    case Kind::kNoProcess:
      return {"process_limit", 125, "the session is at its limit of processes; reset it to end them"};
    case Kind::kNotContained:
      return {"not_started", 125, exit.detail};
    default:
      if (exit.was_signaled && code != 0) return {"cancelled", code, "it was cancelled"};
      if (!exit.full_folder.empty() && code != 0)
        return {"disk_full", code, fmt::format("it failed, and {} was full", exit.full_folder)};
      if (exit.kind == Kind::kSignaled && !exit.detail.empty())
        return {"signaled", code, "all of the session's processes were killed, because " + exit.detail};
      if (exit.kind == Kind::kSignaled)
        return {"signaled", code, fmt::format("it was killed by signal {}", exit.number)};
      if (!exit.killed_for_memory.empty()) return {"exited", code, memory_kill_in(exit)};
      if (exit.hit_process_limit && code != 0)
        return {"exited", code, "it failed, and the session had reached its limit of processes and threads"};
      return {"exited", code};
  }
}

}  // namespace

Json Ending::describe() const {
  Json fields{{"outcome", outcome},
              {"exit_code", exit_code},
              {"duration_ms", duration.count()},
              {"stdout_bytes", stdout_bytes},
              {"stderr_bytes", stderr_bytes}};
  if (!detail.empty()) fields["detail"] = detail;
  return fields;
}

bool await_start(const runtime::Execution& execution, const Timeout& timeout) {
  if (!execution.sandbox().wait(timeout, [&] { return execution.started() || execution.has_ended(); }))
    timeout.give_up("start", "a sandbox's command");
  return execution.started();
}

Ending await_ending(const runtime::Execution& execution, const runtime::Execution::Sink& sink,
                    const std::stop_token& stop) {
  std::map<Channel, Bytes> sizes;
  const auto exit = execution.finish(
      [&](Channel channel, std::string_view bytes) {
        if (channel == link::kScreen) channel = Channel::kStdout;
        sizes[channel] += bytes.size();
        sink(channel, bytes);
      },
      stop);
  Ending ending = exit ? ending_of(*exit, execution.time_limit())
                       : Ending{"sandbox_lost", 125, execution.sandbox().why_lost()};
  ending.duration = execution.elapsed();
  ending.stdout_bytes = sizes[Channel::kStdout];
  ending.stderr_bytes = sizes[Channel::kStderr];
  return ending;
}

}  // namespace mcpsidecar::session
