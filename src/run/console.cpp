#include "mcpsidecar/run/console.hpp"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <climits>

namespace mcpsidecar::run {

using link::Channel;

Console::Console(Watch& watch, sandbox::Sandbox& sandbox)
    : watch_(watch),
      sandbox_(sandbox),
      outputs_{
          {{Channel::kStdout, open_file(watch.record().directory() / "stdout.txt", O_WRONLY | O_CREAT)},
           {Channel::kStderr, open_file(watch.record().directory() / "stderr.txt", O_WRONLY | O_CREAT)}}} {}

Console::~Console() {
  {
    const std::scoped_lock lock(mutex_);
    closing_ = true;
  }
  queued_.notify_all();
  stop_waiting_for_reader();
  for (std::thread* thread : {&outputs_[0].thread, &outputs_[1].thread, &input_}) {
    if (thread->joinable()) thread->join();
  }
}

sandbox::ExecId Console::exec(const link::ExecRequest& request) {
  exec_ = sandbox_.exec(request, [this](sandbox::ExecId /*exec*/, Channel channel, std::string_view bytes) {
    if (channel == Channel::kControlOut || bytes.empty())
      throw link::violation("it sent output that no command wrote");
    Output& output = outputs_[channel == Channel::kStdout ? 0 : 1];
    watch_.store(output.file, bytes);
    const std::scoped_lock lock(mutex_);
    output.queue.emplace_back(bytes);
    queued_.notify_all();
  });
  for (Output& output : outputs_) output.thread = std::thread([this, &output] { pass_on(output); });
  input_ = std::thread([this] { feed_input(); });
  return exec_;
}

// Our streams are shared with other processes, so they can't be made non-blocking. Once poll says that there
// is room, a write of PIPE_BUF bytes doesn't block. Returns false if the reader has gone.
bool Console::write_out(int fd, std::string_view bytes) const {
  struct stat status{};
  const bool never_blocks = ::fstat(fd, &status) == 0 && S_ISREG(status.st_mode);
  while (!bytes.empty()) {
    std::array<pollfd, 2> fds{{{fd, POLLOUT, 0}, {impatient_.fd(), POLLIN, 0}}};
    poll_until(fds, kNever);
    if (fds[0].revents == 0) return true;
    const ssize_t written =
        ::write(fd, bytes.data(), never_blocks ? bytes.size() : std::min<size_t>(bytes.size(), PIPE_BUF));
    if (written < 0 && errno != EAGAIN && errno != EINTR) {
      if (errno == EPIPE) return false;
      watch_.fail({record::Outcome::kLimitExceeded, record::kOwnFailure,
                   system_error("write", fd == STDOUT_FILENO ? "to stdout" : "to stderr").what(),
                   "the record has what the workload wrote until then"});
      return false;
    }
    bytes.remove_prefix(static_cast<size_t>(std::max<ssize_t>(written, 0)));
  }
  return true;
}

void Console::pass_on(Output& output) {
  bool open = true;
  std::unique_lock lock(mutex_);
  for (;;) {
    queued_.wait(lock, [&] { return closing_ || !output.queue.empty(); });
    if (output.queue.empty()) return;
    const std::string& bytes = output.queue.front();
    lock.unlock();
    if (open && !write_out(static_cast<int>(output.channel), bytes)) {
      // As after `| head`: the workload gets the SIGPIPE that it would get outside.
      open = false;
      sandbox_.close(exec_, output.channel);
    }
    sandbox_.consumed(exec_, output.channel, bytes.size());
    lock.lock();
    output.queue.pop_front();
    if (output.queue.empty()) watch_.notify();
  }
}

void Console::feed_input() {
  // A terminal is left alone, and reads as empty inside.
  for (bool open = ::isatty(STDIN_FILENO) == 0; open;) {
    const bool has_room = sandbox_.unsent(exec_, Channel::kStdin) == 0;
    std::array<pollfd, 2> fds{{{has_room ? STDIN_FILENO : -1, POLLIN, 0}, {impatient_.fd(), POLLIN, 0}}};
    if (!poll_until(fds, has_room ? kNever : Clock::now() + std::chrono::milliseconds(2))) continue;
    if (fds[1].revents != 0) break;
    const auto bytes = read_some(STDIN_FILENO);
    open = !bytes || (!bytes->empty() && sandbox_.write(exec_, Channel::kStdin, *bytes));
    if (!open) sandbox_.close(exec_, Channel::kStdin);
  }
  if (::isatty(STDIN_FILENO) != 0) sandbox_.close(exec_, Channel::kStdin);
}

bool Console::flushed() const {
  const std::scoped_lock lock(mutex_);
  return outputs_[0].queue.empty() && outputs_[1].queue.empty();
}

void Console::stop_waiting_for_reader() { impatient_.set(); }

}  // namespace mcpsidecar::run
