#include "mcpsidecar/guest/launch.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <linux/seccomp.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <utility>

#include "mcpsidecar/base/process.hpp"
#include "mcpsidecar/guest/landlock.hpp"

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
  Fd ruleset;
  sock_fprog filter;
  Fd report;
};

// What the child writes to `Plan::report` if it can't go on. A successful exec closes that unwritten.
struct Failure {
  const char* step;
  int code;
};

constexpr const char* kExecStep = "run";

Strings candidates_for(const link::ExecRequest& request) {
  const std::string& program = request.argv.front();
  const auto path = request.environment.find("PATH");
  if (contains(program, "/") || path == request.environment.end()) return {program};
  Strings candidates;
  for (const std::string_view folder : split(path->second, ':'))
    candidates.push_back(fmt::format("{}/{}", folder, program));
  return candidates;
}

// Moved clear of the numbers that the child's streams will take.
Fd raised(const Fd& fd) {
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
  if (!prefer_for_oom_kill()) return "set oom_score_adj";
  if (::setrlimit(RLIMIT_FSIZE, &plan.file_size) != 0) return "limit file size";
  if (::chdir(plan.directory) != 0) return "enter the working directory";
  if (::prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) != 0) return "set no_new_privs";
  if (!enter_landlock(plan.ruleset.get())) return "apply Landlock";
  if (::prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &plan.filter) != 0) return "apply the seccomp filter";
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
  const char* step = contain(plan);
  const Failure failure = step != nullptr ? Failure{step, errno} : Failure{kExecStep, execute(plan)};
  ::_exit(::write(plan.report.get(), &failure, sizeof failure) < 0 ? 126 : 125);
}

link::ExitReport report_of(const Failure& failure, const std::string& program) {
  if (failure.step != kExecStep)
    return {Kind::kNotContained, 0, system_error(failure.step, "", failure.code).what()};
  return {failure.code == ENOENT ? Kind::kNotFound : Kind::kNotExecutable, 0,
          system_error("run", program, failure.code).what()};
}

std::variant<Launched, link::ExitReport> fork_and_exec(const link::ExecRequest& request) {
  Strings argv = request.argv;
  Strings variables;
  for (const auto& [name, value] : request.environment)
    variables.push_back(fmt::format("{}={}", name, value));
  std::vector<sock_filter> filter = policy::compile_seccomp_filter(request.syscalls);
  Pipe report = make_pipe();
  Plan plan{.argv = pointers_to(argv),
            .environment = pointers_to(variables),
            .candidates = candidates_for(request),
            .directory = request.directory.c_str(),
            .file_size = {request.file_size, request.file_size},
            .ruleset = raised(make_landlock_ruleset(request.paths)),
            .filter = {static_cast<unsigned short>(filter.size()), filter.data()},
            .report = raised(std::exchange(report.write, {}))};
  Launched launched;
  for (size_t i = 0; i < (request.control_channel ? link::kChannels : 3); ++i) {
    Pipe pipe = make_pipe();
    const bool inward = link::flows_in(static_cast<link::Channel>(i));
    plan.streams[i] = raised(inward ? pipe.read : pipe.write);
    launched.pipes[i] = std::move(inward ? pipe.write : pipe.read);
  }

  launched.pid = ::fork();
  if (launched.pid < 0) throw system_error("start", "a process");
  if (launched.pid == 0) become_command(plan);
  plan.report.reset();
  Failure failure{};
  if (TEMP_FAILURE_RETRY(::read(report.read.get(), &failure, sizeof failure)) != sizeof failure)
    return launched;
  ::waitpid(launched.pid, nullptr, 0);
  return report_of(failure, request.argv.front());
}

}  // namespace

std::variant<Launched, link::ExitReport> launch(const link::ExecRequest& request) {
  try {
    return fork_and_exec(request);
  } catch (const Error& failure) {
    return link::ExitReport{Kind::kNotContained, 0,
                            std::string(trim(fmt::format("{}\n{}", failure.what(), failure.hint())))};
  }
}

}  // namespace mcpsidecar::guest
