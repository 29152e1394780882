#include "mcpsidecar/guest/launch.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <fmt/ranges.h>
#include <linux/seccomp.h>
#include <sched.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <termios.h>
#include <unistd.h>

#include <array>
#include <cmath>
#include <csignal>
#include <utility>

#include "mcpsidecar/base/process.hpp"
#include "mcpsidecar/generate/seccomp.hpp"
#include "mcpsidecar/guest/check.hpp"
#include "mcpsidecar/guest/landlock.hpp"
#include "mcpsidecar/guest/subreaper.hpp"

namespace mcpsidecar::guest {
namespace {

using Kind = link::ExitReport::Kind;

// Everything that the child needs, made ahead: nothing allocates, logs or throws between fork and exec.
struct Plan {
  std::vector<char*> argv;
  std::vector<char*> environment;
  Strings candidates;
  const char* directory;
  rlimit file_size;
  std::array<Fd, link::kChannels> streams;
  Fd supervisor;
  Fd ruleset;
  sock_fprog filter;
  bool has_terminal;
  bool low_priority;
};

// What the child tells the supervisor: once when it is contained or can't be, and again if its exec fails.
struct Message {
  // The step that failed, if one did.
  const char* step;
  int code;
  pid_t pid;
  ProcessFacts facts;
};

constexpr const char* kExecStep = "run";
constexpr const char* kForkStep = "start a process";

constexpr const char* kDirectoryStep = "enter the working directory";

Strings candidates_for(const link::ExecRequest& request) {
  const std::string& program = request.argv.front();
  const auto path = request.environment.find("PATH");
  if (contains(program, "/") || path == request.environment.end()) return {program};
  Strings candidates;
  for (const std::string_view folder : split(path->second, ':'))
    candidates.push_back(fmt::format("{}/{}", folder, program));
  return candidates;
}

// A quota doesn't change how many CPUs a program sees. An affinity mask would, but it would tie the sandbox
// to cores that others may be using. The JVM, Rust, .NET and Ninja read the quota themselves.
Environment cpu_variables(double limit) {
  const auto count = static_cast<int>(std::ceil(limit));
  cpu_set_t usable;
  if (::sched_getaffinity(0, sizeof usable, &usable) == 0 && CPU_COUNT(&usable) <= count) return {};
  Environment variables;
  for (const char* name : {"OMP_NUM_THREADS", "GOMAXPROCS", "PYTHON_CPU_COUNT",
                           "PYTEST_XDIST_AUTO_NUM_WORKERS", "LOKY_MAX_CPU_COUNT"})
    variables[name] = std::to_string(count);
  return variables;
}

// Duplicates `fd` to a number above those that the child's streams will take.
Fd raised(const Fd& fd) {
  if (!fd) return {};
  Fd copy(::fcntl(fd.get(), F_DUPFD_CLOEXEC, link::kChannels));
  if (!copy) throw system_error("duplicate", "a descriptor");
  return copy;
}

bool reset_signals() {
  for (int number = 1; number < NSIG; ++number) ::signal(number, SIG_DFL);
  sigset_t none;
  sigemptyset(&none);
  return ::sigprocmask(SIG_SETMASK, &none, nullptr) == 0;
}

// This also replaces the link, on 0 and 1. Every other descriptor of the supervisor closes on exec.
bool attach_streams(const Plan& plan) {
  for (size_t i = 0; i < plan.streams.size(); ++i) {
    if (plan.streams[i] && ::dup2(plan.streams[i].get(), static_cast<int>(i)) < 0) return false;
  }
  return true;
}

// So that the kernel kills commands before the supervisor. Only a dumpable process owns its files in /proc.
bool prefer_for_oom_kill() {
  if (::prctl(PR_SET_DUMPABLE, 1) != 0) return false;
  const Fd file(::open("/proc/self/oom_score_adj", O_WRONLY | O_CLOEXEC));
  return ::prctl(PR_SET_DUMPABLE, 0) == 0 && file && ::write(file.get(), "1000", 4) == 4;
}

// The containment checklist. Landlock comes after the write to /proc, which it would refuse, and seccomp
// last.
const char* contain(const Plan& plan) {
  if (!reset_signals()) return "reset signals";
  if (::setsid() < 0) return "start a session";
  if (!attach_streams(plan)) return "attach the streams";
  if (plan.has_terminal && ::ioctl(STDIN_FILENO, TIOCSCTTY, 0) != 0) return "take the terminal";
  if (!prefer_for_oom_kill()) return "set oom_score_adj";
  if (::setrlimit(RLIMIT_FSIZE, &plan.file_size) != 0) return "limit file size";
  if (::chdir(plan.directory) != 0) return kDirectoryStep;
  if (::prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) != 0) return "set no_new_privs";
  if (plan.ruleset && !enter_landlock(plan.ruleset.get())) return "apply Landlock";
  // EINVAL is a kernel without seccomp, which the check finds next.
  if (::prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &plan.filter) != 0 && errno != EINVAL)
    return "apply the seccomp filter";
  return nullptr;
}

int execute(const Plan& plan) {
  int worst = ENOENT;
  for (const std::string& candidate : plan.candidates) {
    ::execve(candidate.c_str(), plan.argv.data(), plan.environment.data());
    if (errno != ENOENT && errno != ENOTDIR) worst = errno;
  }
  return worst;
}

[[noreturn]] void become_command(const Plan& plan) {
  constexpr int kLowestPriority = 19;
  if (plan.low_priority) ::setpriority(PRIO_PROCESS, 0, kLowestPriority);
  const int supervisor = plan.supervisor.get();
  Message message{contain(plan), errno, ::getpid()};
  if (message.step == nullptr) message.facts = inspect_this_process();
  // The child calls exec only after the supervisor has checked the facts and sent one byte.
  char go = 0;
  if (::write(supervisor, &message, sizeof message) == sizeof message && ::read(supervisor, &go, 1) == 1) {
    message = {kExecStep, execute(plan)};
    std::ignore = ::write(supervisor, &message, sizeof message);
  }
  ::_exit(125);
}

[[noreturn]] void become_subreaper(const Plan& plan, int report) {
  if (fork_under_subreaper(report) == 0) become_command(plan);
  const Message message{kForkStep, errno};
  std::ignore = ::write(plan.supervisor.get(), &message, sizeof message);
  ::_exit(125);
}

// Caches the filter, because compiling it takes longer than all the rest of a command's start.
std::vector<sock_filter>& filter_for(const spec::SyscallGrants& grants) {
  static std::optional<spec::SyscallGrants> compiled_for;
  static std::vector<sock_filter> filter;
  if (compiled_for != grants) filter = generate::compile_seccomp_filter(grants);
  compiled_for = grants;
  return filter;
}

// Caches the ruleset. Each rule names a mount or a part of the read-only image, so a command can't make the
// ruleset stale.
const Fd& ruleset_for(const link::ExecRequest& request) {
  static std::optional<std::pair<std::vector<policy::PathRule>, bool>> made_for;
  static Fd ruleset;
  std::pair wanted(request.confinement.landlock_rules(), !request.own_tree);
  if (made_for != wanted) ruleset = make_landlock_ruleset(wanted.first, wanted.second);
  made_for = std::move(wanted);
  return ruleset;
}

link::ExitReport no_process(int code) {
  return {Kind::kNoProcess, 0, system_error(kForkStep, "", code).what()};
}

link::ExitReport exec_failure(int code, const std::string& program) {
  return {code == ENOENT ? Kind::kNotFound : Kind::kNotExecutable, 0,
          system_error("run", program, code).what()};
}

void require_layers(const link::CheckReport& report, const spec::Layers& waived) {
  Strings missing;
  Strings names;
  std::string remedy;
  for (const auto& [layer, in_force, evidence] : report.checks) {
    if (in_force || waived.contains(layer)) continue;
    const spec::LayerInfo& info = spec::info_of(layer);
    missing.push_back(fmt::format("the layer {} is not in force ({})", info.name, evidence));
    names.push_back(fmt::format("\"{}\"", info.name));
    if (remedy.empty()) remedy = layer == spec::Layer::kLandlock ? landlock_remedy() : info.remedy;
  }
  if (missing.empty()) return;
  throw Error(fmt::format("{}", fmt::join(missing, "; ")),
              fmt::format("{}. To run without it, put waived_layers = [{}] in the spec", remedy,
                          fmt::join(names, ", ")));
}

// Opens a pseudo-terminal, and uses it in place of the pipes for stdin and, if requested, stdout and stderr.
void open_terminal(const link::Terminal& terminal, Plan& plan, Launch& launch) {
  Fd master = open_file("/dev/ptmx", O_RDWR | O_NOCTTY);
  const Fd slave(
      ::unlockpt(master.get()) == 0 ? ::ioctl(master.get(), TIOCGPTPEER, O_RDWR | O_NOCTTY | O_CLOEXEC) : -1);
  termios modes{};
  if (!slave || ::tcgetattr(slave.get(), &modes) != 0) throw system_error("open", "a terminal");
  modes.c_iflag |= IUTF8;
  ::tcsetattr(slave.get(), TCSANOW, &modes);
  const winsize window{terminal.size.rows, terminal.size.columns};
  ::ioctl(master.get(), TIOCSWINSZ, &window);
  const std::array on_terminal{true, terminal.has_stdout, terminal.has_stderr};
  for (size_t i = 0; i < on_terminal.size(); ++i) {
    if (on_terminal[i]) plan.streams[i] = raised(slave);
  }
  launch.pipes[STDIN_FILENO] = raised(master);
  launch.pipes[static_cast<size_t>(link::kScreen)] = std::move(master);
}

}  // namespace

Launch::Launch(link::ExecRequest request) : request_(std::move(request)) {
  try {
    fork_child();
  } catch (const std::exception& failure) {
    fork_failure_ = not_contained(failure);
  }
}

void Launch::fork_child() {
  const link::ExecRequest& request = request_;
  const policy::Confinement& confinement = request.confinement;
  Strings argv = request.argv;
  Strings variables;
  Environment environment = request.environment;
  if (request.shows_cpu_limit) environment.merge(cpu_variables(confinement.limits.cpus));
  for (const auto& [name, value] : environment) variables.push_back(fmt::format("{}={}", name, value));
  std::vector<sock_filter>& filter = filter_for(confinement.syscalls);
  std::array<int, 2> ends{};
  if (::socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends.data()) != 0)
    throw system_error("create", "a socket pair");
  child_ = Fd(ends[0]);
  Plan plan{.argv = pointers_to(argv),
            .environment = pointers_to(variables),
            .candidates = candidates_for(request),
            .directory = request.directory.c_str(),
            .file_size = {confinement.file_size(), confinement.file_size()},
            .supervisor = raised(Fd(ends[1])),
            .ruleset = raised(ruleset_for(request)),
            .filter = {static_cast<unsigned short>(filter.size()), filter.data()},
            .has_terminal = request.terminal.has_value(),
            .low_priority = request.low_priority};
  for (size_t i = 0; i < (request.control_channel ? link::kChannels : 3); ++i) {
    Pipe pipe = make_pipe();
    const bool inward = link::flows_in(static_cast<link::Channel>(i));
    plan.streams[i] = raised(inward ? pipe.read : pipe.write);
    pipes[i] = std::move(inward ? pipe.write : pipe.read);
  }

  if (request.terminal) open_terminal(*request.terminal, plan, *this);
  Pipe subreaper_report = request.own_tree ? make_pipe() : Pipe();
  report = std::move(subreaper_report.read);
  if (report) set_nonblocking(report.get());
  const pid_t forked = ::fork();
  if (forked < 0) {
    fork_failure_ = no_process(errno);
    return;
  }
  if (forked == 0) {
    ::close(child_.get());
    if (request.own_tree) become_subreaper(plan, subreaper_report.write.get());
    become_command(plan);
  }
  pid = forked;
}

Launch::Progress Launch::advance(const Cgroup& cgroup) {
  Progress progress{.failure = fork_failure_};
  try {
    if (!progress.failure) read_child(cgroup, progress);
  } catch (const std::exception& failure) {
    progress.failure = not_contained(failure);
  }
  return progress;
}

void Launch::read_child(const Cgroup& cgroup, Progress& progress) {
  Message message{};
  const ssize_t size = ::recv(child_.get(), &message, sizeof message, MSG_DONTWAIT);
  if (size < 0 && (errno == EAGAIN || errno == EINTR)) return;
  if (checked_ && size == 0) {
    // A successful exec closes the child's end unwritten.
    progress.started = true;
  } else if (size != sizeof message) {
    throw Error("contain", "the command", "its process died on the way");
  } else if (message.step == kExecStep) {
    progress.failure = exec_failure(message.code, request_.argv.front());
  } else if (message.step == kForkStep) {
    progress.failure = no_process(message.code);
  } else if (message.step == kDirectoryStep) {
    progress.failure = {Kind::kNotFound, 0,
                        system_error(kDirectoryStep, request_.directory, message.code).what()};
  } else if (message.step != nullptr) {
    throw system_error(message.step, "", message.code);
  } else {
    command_pid = message.pid;
    progress.check = check_layers(message.facts, request_, cgroup);
    require_layers(*progress.check, request_.waived);
    write_all(child_.get(), "!", "to the command");
    checked_ = true;
  }
}

link::ExitReport not_contained(const std::exception& why) {
  return {Kind::kNotContained, 0, std::string(trim(fmt::format("{}\n{}", why.what(), hint_of(why))))};
}

}  // namespace mcpsidecar::guest
