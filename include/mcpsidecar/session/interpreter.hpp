#pragma once

#include <atomic>

#include "mcpsidecar/session/ending.hpp"
#include "mcpsidecar/session/session_containers.hpp"

namespace mcpsidecar::session {

class Session;

struct Cell {
  std::string code;
  // For this cell alone.
  Environment environment;
  std::optional<Milliseconds> timeout;
};

// A Python process whose variables last from one cell to the next. It starts with the first cell, and again
// after it has died. It talks over pipes, since a pod has no IP sockets. Use it only while holding its
// session. Safe to share between threads.
class Interpreter {
 public:
  struct Sinks {
    runtime::Execution::Sink output;
    // Gets each message whose `type` is "result" or "error". It comes from the sandbox, so it is untrusted.
    std::function<void(const Json&)> message;
  };

  Interpreter(Session& session, std::string its_id, std::string its_directory)
      : id(std::move(its_id)), directory(std::move(its_directory)), session_(session) {}

  const std::string id;
  const std::string directory;

  // Cells run one at a time. The timeout and `stop` interrupt a cell, and kill the process if it goes on. The
  // result has `outcome`, `duration_ms`, `state_lost` and perhaps `execution_count` and `detail`.
  Json run(const Cell& cell, const Sinks& sinks, const std::stop_token& stop);
  // Raises KeyboardInterrupt in the cell that is running. Returns false if none is.
  bool interrupt();
  // Kills the process, and with it the variables and any cell that is running.
  void restart();

 private:
  struct Process;
  class CellRun;

  // Sets `lost_state` if an earlier process has died unasked.
  std::shared_ptr<Process> obtain(const std::shared_ptr<SessionContainers>& containers, bool& lost_state);

  Session& session_;
  std::timed_mutex turn_;
  std::mutex mutex_;
  std::shared_ptr<Process> process_;
};

// A session's interpreters, by id.
class Interpreters {
 public:
  static constexpr const char* kDefault = "default";

  explicit Interpreters(Session& session) : session_(session) {}

  // Adds it if it isn't there.
  std::shared_ptr<Interpreter> obtain(const std::string& id, const std::string& directory = "");
  std::shared_ptr<Interpreter> find(const std::string& id);
  std::vector<std::shared_ptr<Interpreter>> all();
  void remove(const std::string& id);

 private:
  Session& session_;
  std::mutex mutex_;
  std::map<std::string, std::shared_ptr<Interpreter>> interpreters_;
};

// Runs a cell, and adds `stdout`, `stderr`, `results` and `error` to its result.
Json run_whole(Interpreter& interpreter, const Cell& cell, Bytes max_output, const std::stop_token& stop);

}  // namespace mcpsidecar::session
