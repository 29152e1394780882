#pragma once

#include "mcpsidecar/runtime/sandbox.hpp"

namespace mcpsidecar::runtime {

// One command in a sandbox: its streams, terminal, signals, deadline and result. The sandbox must outlive it.
// Safe to share between threads, with one reader for each output channel.
class Execution {
 public:
  // Sees output as it arrives, on the link's thread, so it must not wait for that link. It returns true if it
  // has taken the bytes, and false to queue them for read_output(). A full queue makes the command wait.
  using OutputHandler = std::function<bool(link::Channel, std::string_view)>;
  using Sink = std::function<void(link::Channel, std::string_view)>;

  // Asks the supervisor to start the command, and doesn't wait. Without a handler, all output is queued.
  Execution(Sandbox& sandbox, const link::ExecRequest& request, OutputHandler on_output = {});
  Execution(const Execution&) = delete;
  Execution& operator=(const Execution&) = delete;
  // A command that still runs goes on, and the rest of its output is dropped.
  ~Execution();

  // Queues input without waiting. Returns false once the command has closed that stream.
  bool send(std::string_view bytes, link::Channel channel = link::Channel::kStdin) const;
  // The same, but it first waits while more than `backlog` bytes are unsent. It also returns false if the
  // command has ended.
  bool write(std::string_view bytes, Bytes backlog = link::kWindow,
             link::Channel channel = link::Channel::kStdin) const;
  [[nodiscard]] size_t unsent(link::Channel channel = link::Channel::kStdin) const;
  // Ends an input after what is queued. For an output, the command's next write gets SIGPIPE.
  void close(link::Channel channel = link::Channel::kStdin) const;

  void signal(int number) const;
  void kill() const;
  void resize(const link::TerminalSize& size) const;
  // For a server: has the supervisor kill it once it has no client left.
  void drain() const;
  // For a server: has it read its settings again. Returns false unless it then listens.
  [[nodiscard]] bool reload() const;

  // Whether output is queued, or a reader hasn't finished with it.
  [[nodiscard]] bool has_output() const;
  // Waits until that channel has queued output. Returns false if it has none when `stop` is requested.
  bool wait_for_output(link::Channel channel, const std::stop_token& stop) const;
  // Gives `sink` the output that is queued now, in order: that of one channel, or of all.
  void read_output(const Sink& sink, std::optional<link::Channel> only = {}) const;
  // Gives `sink` all output until is_over(), and returns the result. That is nullopt if the sandbox was lost
  // first, as it is when its supervisor stays silent past the time limit. `stop` kills the command.
  std::optional<link::ExitReport> finish(const Sink& sink, const std::stop_token& stop = {}) const;

  // The check of the sandbox's layers that came before the command.
  [[nodiscard]] std::optional<link::CheckReport> check() const { return sandbox_.link().state(id_).check; }
  [[nodiscard]] bool started() const { return sandbox_.link().state(id_).started; }
  [[nodiscard]] size_t pid() const { return sandbox_.link().state(id_).pid; }
  [[nodiscard]] std::optional<link::ExitReport> exit() const { return sandbox_.link().state(id_).exit; }
  // Whether it has exited, or its sandbox is lost.
  [[nodiscard]] bool has_ended() const { return exit() || sandbox_.lost(); }
  // Whether it has exited and the last of its output has arrived.
  [[nodiscard]] bool is_complete() const { return exit() && sandbox_.link().output_ended(id_); }
  // Whether nothing more will arrive.
  [[nodiscard]] bool is_over() const { return is_complete() || sandbox_.lost(); }

  [[nodiscard]] Sandbox& sandbox() const { return sandbox_; }
  // 0 if it has none.
  [[nodiscard]] Milliseconds time_limit() const { return time_limit_; }
  [[nodiscard]] Milliseconds elapsed() const;

 private:
  // Shared with the link's thread, which may outlive this object.
  struct Output;

  // Waits for `done`. Returns false if the supervisor stays silent past the command's time limit.
  bool wait_while_alive(const std::function<bool()>& done) const;

  Sandbox& sandbox_;
  const Deadline created_ = Clock::now();
  const Milliseconds time_limit_;
  const std::shared_ptr<Output> output_;
  const link::ExecId id_;
};

// How a command ended, as a clause such as "it exited with code 1".
std::string describe(const link::ExitReport& exit);

}  // namespace mcpsidecar::runtime
