#pragma once

#include <array>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <thread>

#include "mcpsidecar/base/process.hpp"
#include "mcpsidecar/link/connections.hpp"
#include "mcpsidecar/link/messages.hpp"
#include "mcpsidecar/link/outbox.hpp"

namespace mcpsidecar::link {

using ExecId = std::uint32_t;

// The host's end of the link to one supervisor. A thread of its own does the I/O, so no method blocks, and
// every frame that arrives is checked as hostile input. Safe to share between threads.
class Client {
 public:
  // Hooks run on the link's thread. One that throws ends the link.
  struct Hooks {
    // Called whenever the result of one of the accessors below may have changed.
    std::function<void()> changed = [] {};
    std::function<void(const FileChange&)> output_file;
    Connections::Acceptor accepted;
    std::function<Resolution(std::string_view name)> lookup;
    std::function<void(const Notice&)> notice;
  };
  // Receives a command's output. The receiver must call consumed() once it has processed the bytes. Until
  // then they count against the stream's flow-control window.
  using OutputHook = std::function<void(ExecId, Channel, std::string_view)>;

  struct ExecState {
    std::optional<CheckReport> check;
    bool started = false;
    // In the sandbox's namespace, once it has started.
    size_t pid = 0;
    std::optional<ExitReport> exit;
    size_t reloads = 0;
  };

  // Starts `command`, a host process such as the Docker CLI whose stdin and stdout are connected to the
  // supervisor. The comments below call it the transport process.
  Client(const Strings& command, const SandboxSettings& settings, Hooks hooks,
         std::shared_ptr<Connections> connections = std::make_shared<Connections>());
  Client(const Client&) = delete;
  Client& operator=(const Client&) = delete;
  ~Client();

  void send_file(const FileChange& change);
  ExecId exec(const ExecRequest& request, OutputHook on_output);
  void signal(ExecId exec, int number);
  void resize(ExecId exec, const TerminalSize& size);
  // Asks the supervisor to kill a server once the server has no open connection.
  void drain(ExecId exec);
  // Asks the supervisor to send a server SIGHUP. No connection is opened until the server listens again.
  void reload(ExecId exec);
  // Has the supervisor listen as it does before it answers a lookup.
  void listen(const Resolution& resolution);
  // Kills every process in the sandbox. `reason` goes into the exit reports.
  void kill_all(std::string_view reason);
  // Frees the state of a command. Call it after the command has exited and its output has ended.
  void forget(ExecId exec);
  // Kills every process in the sandbox and syncs the output folder. finished() has a value only after the
  // last byte of every stream has arrived.
  void finish();

  // Queues input. False once the command has closed that stream.
  bool write(ExecId exec, Channel channel, std::string_view bytes);
  [[nodiscard]] size_t unsent(ExecId exec, Channel channel) const;
  // For an input, sends end-of-file after the queued bytes. For an output, closes the read end of the
  // command's pipe.
  void close(ExecId exec, Channel channel);
  void consumed(ExecId exec, Channel channel, size_t count);

  [[nodiscard]] bool connected() const;
  // The payload of the supervisor's kHello frame.
  [[nodiscard]] std::string greeting() const;
  [[nodiscard]] ExecState state(ExecId exec) const;
  // Whether stdout and stderr have ended, or never began. For a command with its own tree, its terminal
  // counts too.
  [[nodiscard]] bool output_ended(ExecId exec) const;
  [[nodiscard]] std::optional<OutputReport> finished() const;
  // Why the link is gone, if it is.
  [[nodiscard]] std::optional<std::string> lost() const;
  // The bytes that are queued for the supervisor and not yet written.
  [[nodiscard]] size_t backlog() const;
  [[nodiscard]] Deadline last_activity() const;

  // Closes the link. The supervisor then exits, which ends the container.
  void close_link();
  // Closes the link and waits for the transport process, which is killed at the deadline. No hook runs
  // afterwards. Returns the process's exit code, or nullopt if it was killed.
  std::optional<int> end(Deadline deadline);
  // What the transport process and the supervisor wrote to stderr.
  [[nodiscard]] std::string diagnostics() const;

 private:
  struct Stream {
    // Bytes sent and not yet credited, in whichever direction the stream flows.
    size_t in_flight = 0;
    PendingCredit credit;
    std::string queued;
    bool ending = false;
    bool over = false;
  };
  struct Exec {
    ExecState state;
    OutputHook on_output;
    std::array<Stream, kChannels> streams;
    // Whether kScreen or kControlOut ends with the command, as stdout does.
    bool has_third_output = false;
  };

  void serve();
  void handle(const Frame& frame);
  void answer_lookup(const Frame& frame);
  void handle_stream(const Frame& frame, std::unique_lock<std::mutex>& lock);
  // Call these four with `mutex_` held.
  Exec& exec_named(ExecId id);
  Stream& stream_of(ExecId exec, Channel channel);
  void send(FrameType type, std::uint32_t id = 0, std::string_view payload = {});
  void release_input(ExecId exec, Channel channel);

  Process process_;
  Hooks hooks_;
  Event wake_;

  mutable std::mutex mutex_;
  Outbox outbox_;
  std::map<ExecId, Exec> execs_;
  ExecId last_exec_ = 0;
  // False while the link's thread is known to flush the outbox before it next waits.
  bool needs_waking_ = false;
  bool connected_ = false;
  bool hung_up_ = false;
  Deadline give_up_ = kNever;
  Deadline last_activity_ = Clock::now();
  std::optional<OutputReport> finished_;
  std::optional<std::string> lost_;
  std::string diagnostics_;
  std::string greeting_;

  const std::shared_ptr<Connections> connections_;
  std::thread thread_;
};

}  // namespace mcpsidecar::link
