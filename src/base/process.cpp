#include "mcpsidecar/base/process.hpp"

#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <mutex>

#include <boost/version.hpp>

#if BOOST_VERSION >= 108600
#include <boost/process/v1/child.hpp>
#include <boost/process/v1/env.hpp>
#include <boost/process/v1/exe.hpp>
#include <boost/process/v1/extend.hpp>
namespace bp = boost::process::v1;
#else
#include <boost/process/child.hpp>
#include <boost/process/env.hpp>
#include <boost/process/exe.hpp>
#include <boost/process/extend.hpp>
namespace bp = boost::process;
#endif

#include "mcpsidecar/base/error.hpp"
#include "mcpsidecar/base/interrupt.hpp"
#include "mcpsidecar/base/log.hpp"

namespace mcpsidecar {
namespace {

using namespace std::chrono_literals;

struct Capture {
  Fd& source;
  std::string& text;
  LineSplitter lines;

  void read() {
    const std::string bytes = read_some(source.get()).value_or("");
    text += bytes;
    lines.feed(bytes);
    if (!bytes.empty()) return;
    lines.finish();
    source.reset();
  }
};

}  // namespace

std::optional<fs::path> find_program(const std::string& name) {
  const std::string search_path = host_variable("PATH").value_or("/usr/local/bin:/usr/bin:/bin");
  for (const std::string_view folder : split(search_path, ':')) {
    fs::path candidate = fs::path(folder) / name;
    if (::access(candidate.c_str(), X_OK) == 0 && !fs::is_directory(candidate)) return candidate;
  }
  return std::nullopt;
}

std::vector<char*> pointers_to(Strings& words) {
  std::vector<char*> pointers;
  for (std::string& word : words) pointers.push_back(word.data());
  pointers.push_back(nullptr);
  return pointers;
}

Process::Process(const Strings& argv, const Environment& extra_environment, Life life) {
  const auto program = find_program(argv.at(0));
  if (!program) throw Error("run", argv[0], "it is not on PATH");
  bp::environment variables = boost::this_process::environment();
  for (const auto& [name, value] : extra_environment) variables[name] = value;
  Pipe in = make_pipe();
  Pipe out = make_pipe();
  Pipe err = make_pipe();
  // Boost would strip quotes from arguments, and can't take an empty one, so it is handed the finished list.
  Strings words = argv;
  std::vector<char*> pointers = pointers_to(words);
  const auto in_child = [&](auto& executor) {
    executor.cmd_line = pointers.data();
    ::setsid();
    if (life == Life::kThisThread) ::prctl(PR_SET_PDEATHSIG, SIGKILL);
    ::signal(SIGPIPE, SIG_DFL);
    ::dup2(in.read.get(), STDIN_FILENO);
    ::dup2(out.write.get(), STDOUT_FILENO);
    ::dup2(err.write.get(), STDERR_FILENO);
  };

  // Boost's own pipe for exec errors lacks O_CLOEXEC: a child started at the same moment would hold it open.
  static std::mutex one_at_a_time;
  const std::scoped_lock lock(one_at_a_time);
  try {
    bp::child child(bp::exe = program->string(), variables, bp::extend::on_exec_setup = in_child);
    pid_ = child.id();
    child.detach();
  } catch (const bp::process_error& failure) {
    throw Error("run", argv[0], failure.code().message());
  }
  pidfd_.reset(static_cast<int>(::syscall(SYS_pidfd_open, pid_, 0)));
  input = std::move(in.write);
  output = std::move(out.read);
  errors = std::move(err.read);
}

Process::~Process() {
  if (status_) return;
  kill(SIGKILL);
  TEMP_FAILURE_RETRY(::waitpid(pid_, nullptr, 0));
}

std::optional<int> Process::wait_until(Deadline deadline) {
  while (!status_) {
    int status = 0;
    if (::waitpid(pid_, &status, WNOHANG) == pid_) {
      status_ = WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
    } else if (Clock::now() >= deadline) {
      break;
    } else {
      // The short wait serves kernels without pidfd, where poll ignores the entry.
      pollfd ended{pidfd_.get(), POLLIN, 0};
      poll_until({&ended, 1}, std::min(deadline, Clock::now() + 50ms));
    }
  }
  return status_;
}

void Process::kill(int signal) const {
  if (!status_) ::kill(-pid_, signal);
}

CommandResult run_command(const Command& command) {
  log::debug("$ {}", fmt::join(command.argv, " "));
  const Deadline deadline = command.timeout ? Clock::now() + *command.timeout : kNever;
  const auto timed_out = [&] {
    const auto shown = std::span(command.argv).first(std::min<size_t>(3, command.argv.size()));
    return Error("finish", fmt::format("`{}`", fmt::join(shown, " ")),
                 "no answer within " + format_duration(command.timeout.value_or(0ms)));
  };
  const auto on_line = [&](std::string_view line, bool /*whole*/) {
    if (command.on_line) command.on_line(line);
  };

  Process process(command.argv, command.environment);
  process.input.reset();
  CommandResult result{.argv = command.argv};
  Capture output{process.output, result.output, {4096, on_line}};
  Capture errors{process.errors, result.errors, {4096, on_line}};
  while (process.output || process.errors) {
    std::array<pollfd, 3> fds{{{process.output.get(), POLLIN, 0},
                               {process.errors.get(), POLLIN, 0},
                               {command.interruptible ? interrupt::fd() : -1, POLLIN, 0}}};
    if (!poll_until(fds, deadline)) throw timed_out();
    if (fds[0].revents != 0) output.read();
    if (fds[1].revents != 0) errors.read();
    if (fds[2].revents != 0) {
      process.kill(SIGINT);
      process.wait_until(Clock::now() + 10s);
      throw interrupt::Interrupted();
    }
  }
  const auto code = process.wait_until(deadline);
  if (!code) throw timed_out();
  result.code = *code;
  return result;
}

}  // namespace mcpsidecar
