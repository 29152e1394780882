#include "mcpsidecar/guest/supervisor.hpp"

#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/stat.h>
#include <sys/statfs.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>

#include "mcpsidecar/base/files.hpp"
#include "mcpsidecar/base/log.hpp"
#include "mcpsidecar/guest/cgroup.hpp"
#include "mcpsidecar/guest/launch.hpp"
#include "mcpsidecar/guest/listeners.hpp"
#include "mcpsidecar/guest/memory_killer.hpp"
#include "mcpsidecar/guest/mounts.hpp"
#include "mcpsidecar/guest/output_sync.hpp"
#include "mcpsidecar/guest/port_sharing.hpp"
#include "mcpsidecar/guest/procfs.hpp"
#include "mcpsidecar/guest/received_files.hpp"
#include "mcpsidecar/guest/reload.hpp"
#include "mcpsidecar/guest/resolver.hpp"
#include "mcpsidecar/guest/send_wait.hpp"
#include "mcpsidecar/guest/streams.hpp"
#include "mcpsidecar/guest/subreaper.hpp"

namespace mcpsidecar::guest {
namespace {

using namespace std::chrono_literals;
using link::FrameType;
using Kind = link::ExitReport::Kind;

constexpr auto kLimitInterval = 20ms;
constexpr auto kServerInterval = 3ms;
constexpr auto kSyncInterval = 1s;
// How long one command's processes may take to die before the supervisor kills every process in the sandbox.
constexpr auto kTreeKillTimeout = 1s;
// Under a small CPU quota, hundreds of killed processes take many seconds to exit. The host is told that we
// still work, but not for ever.
constexpr auto kHeartbeatInterval = 1s;
constexpr auto kLongestHeartbeat = 2min;

// The first writable folder that is full. Empty if there is none.
std::string full_folder_in(const std::vector<policy::Folder>& folders) {
  for (const policy::Folder& folder : folders) {
    struct statfs status{};
    if (folder.writable && folder.volume.empty() && ::statfs(folder.path.c_str(), &status) == 0 &&
        (status.f_bavail == 0 || status.f_ffree == 0))
      return folder.path;
  }
  return "";
}

Fd child_signals() {
  sigset_t set;
  sigemptyset(&set);
  sigaddset(&set, SIGCHLD);
  ::sigprocmask(SIG_BLOCK, &set, nullptr);
  Fd fd(::signalfd(-1, &set, SFD_CLOEXEC | SFD_NONBLOCK));
  if (!fd) throw system_error("create", "a signalfd");
  return fd;
}

// One event loop and no threads: at the process limit it couldn't start one.
class Supervisor {
 public:
  void run(std::string_view greeting) {
    link_.send(FrameType::kHello, 0, greeting);
    while (link_.is_open()) {
      const ReadySet ready = wait();
      if (!read_link()) return;
      attempt([this] { advance_launches(); });
      attempt([this] { reap(); });
      attempt([this] { watch_limits(); });
      attempt([this] { watch_trees(); });
      attempt([this] { watch_servers(); });
      attempt([&] { port_sharing_.answer(ready); });
      attempt([&] { resolver_.read_query(ready); });
      attempt([&] { listeners_.accept(ready); });
      attempt([&] { streams_.transfer(ready); });
      attempt([this] { sync_output(); });
      link_.flush();
    }
  }

 private:
  struct Command {
    pid_t pid = 0;
    // The same, unless `pid` is a subreaper's.
    pid_t group = 0;
    // Set until the command has started. A signal that arrives before then is deferred.
    std::optional<Launch> launch;
    int deferred_signal = 0;
    std::uint64_t oom_kills_before = 0;
    std::uint64_t refused_forks_before = 0;
    std::string killed_for_memory;
    std::string full_folder;
    Deadline deadline = kNever;
    // Why we killed it, if we did.
    std::optional<Kind> killed_for;
    bool was_signaled = false;
    // Why every process of the sandbox was killed while it ran, if the reason is not a limit.
    std::string killed_with_all;
    // For a server: its port, that port while it is awaited, its sockets with no client, and whether to stop
    // it once idle.
    std::uint16_t port = 0;
    std::uint16_t awaited_port = 0;
    size_t idle_sockets = 0;
    bool draining = false;
    // For a command with its own tree.
    Fd report;
    Deadline dying_since = kNever;
    Deadline next_kill;
  };
  enum class Phase : std::uint8_t { kServing, kEmptying, kLastSync, kFinished };

  // When PID 1 exits, the sandbox's files are gone. So a step that fails is tried again in the next round,
  // and only the first failure is printed, since a full stderr would block us.
  void attempt(const std::function<void()>& step) {
    try {
      step();
    } catch (const std::exception& error) {
      if (!std::exchange(has_failed_, true)) log::report(error);
    }
  }

  ReadySet wait() {
    std::vector<pollfd> entries{{STDIN_FILENO, POLLIN, 0}, {signals_.get(), POLLIN, 0}, link_.poll_entry()};
    streams_.add_poll_entries(entries);
    listeners_.add_poll_entries(entries);
    resolver_.add_poll_entries(entries);
    port_sharing_.add_poll_entries(entries);
    Deadline deadline = alone_ ? kNever : next_limit_check_;
    for (const auto& [id, command] : commands_) {
      if (command.launch) entries.push_back({command.launch->fd(), POLLIN, 0});
      if (command.awaited_port != 0 || command.draining)
        deadline = std::min(deadline, Clock::now() + kServerInterval);
    }
    if (phase_ == Phase::kEmptying || (phase_ == Phase::kLastSync && awaits_connections_))
      deadline = Clock::now() + kServerInterval;
    if (output_ && output_->in_pass() && link_.backlog() < link::kWindow) deadline = Clock::now();
    poll_until(entries, std::min(deadline, link_.held_until()));
    ReadySet ready;
    for (const pollfd& entry : entries) {
      if (entry.revents != 0) ready.insert(entry.fd);
    }
    return ready;
  }

  void configure(link::SandboxSettings settings) {
    settings_ = std::move(settings);
    if (!settings_.output_folder.empty()) output_.emplace(settings_, link_);
    for (const Endpoint endpoint : settings_.listeners) {
      if (!listeners_.listen(endpoint))
        throw system_error("listen on", fmt::format("port {} of the sandbox", endpoint.port));
    }
    if (settings_.has_resolver) resolver_.start();
    port_sharing_.start(settings_.shared_ports);
    // Checked once, here. If it were checked for each command, a workload could make a mount unreadable
    // and so block the command that collects its changes.
    if (const auto why = unusable_mount(settings_.mounts)) refusal_ = not_contained(*why);
  }

  bool read_link() {
    const auto bytes = read_some(STDIN_FILENO);
    if (!bytes) return true;
    decoder_.feed(*bytes);
    while (const auto frame = decoder_.next()) handle(*frame);
    return !bytes->empty();
  }

  void handle(const link::Frame& frame) {
    const auto command = commands_.find(frame.id);
    switch (frame.type) {
      case FrameType::kConfigure:
        configure(link::SandboxSettings::decode(frame.payload));
        break;
      case FrameType::kConnect:
        listeners_.dial(frame.id, link::ConnectionEnds::decode(frame.payload));
        break;
      case FrameType::kResolved: {
        const auto resolution = link::Resolution::decode(frame.payload);
        port_sharing_.add(resolution.ports);
        resolver_.answer(frame.id, resolution);
        break;
      }
      case FrameType::kReload:
        if (command != commands_.end() && reload_server(command->second.pid, command->second.port))
          link_.send(FrameType::kReload, frame.id);
        break;
      case FrameType::kResize:
        streams_.resize_terminal(frame.id, link::TerminalSize::decode(frame.payload));
        break;
      case FrameType::kFile:
        receive_file(link::FileChange::decode(frame.payload));
        break;
      case FrameType::kExec:
        start(frame.id, link::ExecRequest::decode(frame.payload));
        break;
      case FrameType::kSignal:
        if (command != commands_.end())
          signal(command->second, static_cast<int>(link::number_in(frame.payload)));
        break;
      case FrameType::kKillAll:
        kill_everything(frame.payload);
        break;
      case FrameType::kDrain:
        if (command != commands_.end()) command->second.draining = true;
        break;
      case FrameType::kFinish:
        if (phase_ == Phase::kServing) phase_ = Phase::kEmptying;
        break;
      default:
        streams_.handle(frame);
    }
  }

  // No command may start without all its files.
  void receive_file(const link::FileChange& change) {
    try {
      if (!refusal_) apply(change);
    } catch (const std::exception& error) {
      refusal_ = not_contained(error);
    }
  }

  static void signal(Command& command, int number) {
    if (!command.report || number == SIGKILL) command.was_signaled = true;
    if (command.report && number == SIGKILL)
      command.dying_since = std::min(command.dying_since, Clock::now());
    else if (command.launch)
      command.deferred_signal = number;
    else
      ::kill(-command.group, number);
  }

  void start(std::uint32_t id, const link::ExecRequest& request) {
    if (refusal_) {
      link_.send(FrameType::kExited, id, refusal_->encode());
      return;
    }
    if (commands_.empty() && alone_) own_memory_ = cgroup_.anonymous().value_or(0);
    folders_ = request.confinement.folders;
    Command& command = commands_[id];
    command.oom_kills_before = cgroup_.oom_kills().value_or(0);
    command.refused_forks_before = cgroup_.refused_forks().value_or(0);
    command.deadline = request.time_limit.count() > 0 ? Clock::now() + request.time_limit : kNever;
    command.port = command.awaited_port = request.ready_port;
    Launch& launch = command.launch.emplace(request);
    command.pid = launch.pid;
    command.report = std::move(launch.report);
    for (size_t i = 0; i < launch.pipes.size(); ++i) {
      if (launch.pipes[i])
        streams_.open(link::stream_id(id, static_cast<link::Channel>(i)), std::move(launch.pipes[i]));
    }
  }

  void announce_start(std::uint32_t id, const Command& command) {
    link_.send_with_next(FrameType::kStarted, id, link::number_payload(static_cast<size_t>(command.group)));
  }

  // Returns false if the command will never start. Its process, if it has one, then exits by itself.
  bool advance_launch(std::uint32_t id, Command& command) {
    if (!command.launch) return true;
    const Launch::Progress progress = command.launch->advance(cgroup_);
    if (progress.check) link_.send(FrameType::kChecked, id, progress.check->encode());
    if (progress.failure) {
      const bool we_killed_it = command.killed_for || command.dying_since != kNever;
      link_.send(FrameType::kExited, id,
                 (we_killed_it ? report_of(command, SIGKILL) : *progress.failure).encode());
      streams_.discard(id);
      return false;
    }
    if (!progress.started) return true;
    command.group = command.launch->command_pid;
    command.launch.reset();
    if (command.awaited_port == 0) announce_start(id, command);
    if (command.deferred_signal != 0) signal(command, command.deferred_signal);
    return true;
  }

  void advance_launches() {
    for (auto it = commands_.begin(); it != commands_.end();)
      it = advance_launch(it->first, it->second) ? std::next(it) : commands_.erase(it);
  }

  // From PID 1, -1 means every other process of the container, however it was started.
  static void kill_everything() { ::kill(-1, SIGKILL); }

  void kill_everything(std::string_view reason) {
    for (auto& [id, command] : commands_) {
      if (command.killed_with_all.empty()) command.killed_with_all = reason;
    }
    kill_everything();
  }

  [[nodiscard]] link::ExitReport report_of(const Command& command, int status) const {
    const bool signaled = WIFSIGNALED(status);
    const int number = signaled ? WTERMSIG(status) : WEXITSTATUS(status);
    Kind kind = signaled ? Kind::kSignaled : Kind::kExited;
    // A command that exits with 0 has succeeded, even if one of its children was killed for memory.
    const bool lost_a_process = (!command.killed_for_memory.empty() && !command.was_signaled) ||
                                cgroup_.oom_kills() > command.oom_kills_before;
    if (number != 0) kind = command.killed_for.value_or(lost_a_process ? Kind::kOutOfMemory : kind);
    return {kind,
            number,
            command.killed_with_all,
            command.was_signaled,
            command.full_folder.empty() && number != 0 ? full_folder_in(folders_) : command.full_folder,
            cgroup_.refused_forks() > command.refused_forks_before,
            command.killed_for_memory};
  }

  void reap() {
    read_some(signals_.get());
    if (phase_ == Phase::kEmptying) kill_everything();
    int status = 0;
    pid_t pid = 0;
    while ((pid = ::waitpid(-1, &status, WNOHANG | WUNTRACED | __WALL)) > 0) {
      const auto found =
          std::ranges::find(commands_, pid, [](const auto& entry) { return entry.second.pid; });
      if (found == commands_.end()) continue;
      if (WIFSTOPPED(status)) {
        // Only another process of the sandbox stops a subreaper, and it can do so again as fast as we undo
        // it.
        if (found->second.report) kill_everything("a process stopped the parent of a command");
        continue;
      }
      auto ended = commands_.extract(found);
      Command& command = ended.mapped();
      const auto kept = command.report ? read_report(command.report) : std::nullopt;
      // With its subreaper gone, a command's processes can't be told from the others. If we killed it with
      // all the rest, none is left, and a command that has started since must not be killed.
      const bool lost_subreaper = command.report && !kept && command.killed_with_all.empty();
      if (advance_launch(ended.key(), command)) {
        link_.send(FrameType::kExited, ended.key(), report_of(command, kept.value_or(status)).encode());
        if (command.launch) streams_.discard(ended.key());
        if (command.report) streams_.detach(ended.key());
      }
      if (lost_subreaper) kill_everything("the parent of a command was killed");
      if (!command.report && commands_.empty()) kill_everything();
    }
    alone_ = pid < 0;
  }

  void kill_largest(Bytes excess) {
    const auto is_subreaper = [this](pid_t pid) {
      return std::ranges::any_of(
          commands_, [pid](const auto& entry) { return entry.second.report && entry.second.pid == pid; });
    };
    for (const auto& [process, root] : memory_killer_.kill(excess, is_subreaper)) {
      link_.send(FrameType::kNotice, 0,
                 link::Notice{link::Notice::Kind::kKilledForMemory, process.name, process.size}.encode());
      // Any command may depend on a process that an earlier one has left running.
      for (auto& [id, command] : commands_) {
        if (command.pid == root || !is_subreaper(root)) command.killed_for_memory = process.name;
      }
    }
  }

  void watch_limits() {
    if (alone_ || Clock::now() < next_limit_check_) return;
    next_limit_check_ = Clock::now() + kLimitInterval;
    const Bytes limit = settings_.memory + own_memory_ + streams_.backlog();
    const Bytes excess = memory_killer_.is_waiting() ? 0 : memory_beyond(limit, cgroup_, folders_);
    if (excess > 0 && settings_.kills_largest) kill_largest(excess);
    const bool over_memory = excess > 0 && !settings_.kills_largest;
    if (over_memory) kill_everything();
    const std::string full_folder = full_folder_in(folders_);
    for (auto& [id, command] : commands_) {
      if (!full_folder.empty()) command.full_folder = full_folder;
      if (!over_memory && Clock::now() < command.deadline) continue;
      command.killed_for = over_memory ? Kind::kOutOfMemory : Kind::kTimedOut;
      if (command.report)
        command.dying_since = std::min(command.dying_since, Clock::now());
      else
        kill_everything();
    }
  }

  void watch_trees() {
    const Deadline now = Clock::now();
    for (auto& [id, command] : commands_) {
      if (command.dying_since == kNever || now < command.next_kill) continue;
      if (now - command.dying_since < kTreeKillTimeout)
        kill_tree(command.pid);
      else
        kill_everything("the processes of a command that was being killed didn't end in time");
      command.next_kill = Clock::now() + kLimitInterval;
      if (now >= next_heartbeat_ && now - command.dying_since < kLongestHeartbeat) {
        next_heartbeat_ = now + kHeartbeatInterval;
        link_.send(FrameType::kAlive, id);
      }
    }
  }

  void watch_servers() {
    for (auto& [id, command] : commands_) {
      if (command.launch) continue;
      // Listing the listeners takes milliseconds, since the kernel looks at every connection of the machine.
      if (command.awaited_port != 0 && count_sockets(command.pid) > 0 &&
          listener_on(command.awaited_port) != 0) {
        command.awaited_port = 0;
        command.idle_sockets = count_sockets(command.pid);
        announce_start(id, command);
      }
      if (!command.draining || (queued_tcp_bytes() > 0 && send_wait_.has_time_left())) continue;
      // In this order: with its connections closed, a server that sleeps has written their log lines, unless
      // it sleeps on a full pipe.
      if (count_sockets(command.pid) <= command.idle_sockets && is_sleeping(command.pid) &&
          !streams_.has_unread_output(link::stream_id(id, link::Channel::kStdout))) {
        command.was_signaled = true;
        ::kill(command.pid, SIGKILL);
      }
    }
  }

  void sync_output() {
    if (phase_ == Phase::kEmptying && alone_) {
      phase_ = Phase::kLastSync;
      if (output_) output_->begin_pass(true);
    }
    if (output_ && phase_ == Phase::kServing && !commands_.empty() && !output_->in_pass() &&
        Clock::now() >= next_sync_) {
      next_sync_ = Clock::now() + kSyncInterval;
      output_->begin_pass(false);
    }
    if (output_) output_->step();
    awaits_connections_ =
        phase_ == Phase::kLastSync && !streams_.all_requests_read() && send_wait_.has_time_left();
    if (phase_ == Phase::kLastSync && !(output_ && output_->in_pass()) && streams_.all_output_ended() &&
        !awaits_connections_) {
      phase_ = Phase::kFinished;
      link_.send(FrameType::kFinished, 0, (output_ ? output_->report() : link::OutputReport()).encode());
    }
  }

  link::Outbox link_{Fd(STDOUT_FILENO)};
  link::FrameDecoder decoder_;
  Streams streams_{link_};
  Listeners listeners_{link_, streams_};
  Resolver resolver_{link_, listeners_};
  PortSharing port_sharing_{link_};
  MemoryKiller memory_killer_;
  Fd signals_ = child_signals();
  Cgroup cgroup_;

  link::SandboxSettings settings_;
  // If set, no command starts, and each gets this as its exit report.
  std::optional<link::ExitReport> refusal_;
  std::optional<OutputSync> output_;
  std::map<std::uint32_t, Command> commands_;
  Phase phase_ = Phase::kServing;
  bool alone_ = true;
  Bytes own_memory_ = 0;
  std::vector<policy::Folder> folders_;
  Deadline next_limit_check_;
  Deadline next_sync_;
  Deadline next_heartbeat_;
  SendWait send_wait_{link_};
  bool awaits_connections_ = false;
  bool has_failed_ = false;
};

}  // namespace

int supervise(std::string_view greeting) {
  // Anywhere else, kill(-1) would end the user's own processes.
  if (::getpid() != 1) throw Error("supervise", "", "this runs only as PID 1 of a sandbox");
  // Commands run as the same user. This keeps them from tracing us or opening our descriptors through /proc.
  if (::prctl(PR_SET_DUMPABLE, 0) != 0) throw system_error("protect", "the supervisor");
  ::umask(022);
  set_nonblocking(STDIN_FILENO);
  Supervisor().run(greeting);
  return 0;
}

}  // namespace mcpsidecar::guest
