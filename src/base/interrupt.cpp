#include "mcpsidecar/base/interrupt.hpp"

#include <sys/eventfd.h>

#include <atomic>
#include <csignal>

namespace mcpsidecar::interrupt {
namespace {

std::atomic<int> first_signal{0};
std::atomic<int> signals_seen{0};
std::atomic<int> event_fd{-1};

void on_signal(int number) {
  const int saved = errno;
  int none = 0;
  first_signal.compare_exchange_strong(none, number);
  ++signals_seen;
  ::eventfd_write(event_fd, 1);
  errno = saved;
}

}  // namespace

void install() {
  event_fd = ::eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
  if (event_fd < 0) throw system_error("create", "an eventfd");
  for (const int number : {SIGINT, SIGTERM, SIGHUP}) {
    struct sigaction action{};
    ::sigaction(number, nullptr, &action);
    if (number == SIGHUP && action.sa_handler == SIG_IGN) continue;  // nohup
    action.sa_handler = on_signal;
    action.sa_flags = SA_RESTART;
    ::sigaction(number, &action, nullptr);
  }
}

int signal_number() { return first_signal; }
int count() { return signals_seen; }
int fd() { return event_fd; }

void throw_if_pending() {
  if (signal_number() != 0) throw Interrupted();
}

}  // namespace mcpsidecar::interrupt
