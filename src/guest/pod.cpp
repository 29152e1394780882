#include "mcpsidecar/guest/pod.hpp"

#include <linux/seccomp.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

#include <cstring>
#include <thread>

#include <nlohmann/json.hpp>

#include "mcpsidecar/archive/exact_copy.hpp"
#include "mcpsidecar/base/environment.hpp"
#include "mcpsidecar/base/error.hpp"
#include "mcpsidecar/base/files.hpp"
#include "mcpsidecar/base/self.hpp"
#include "mcpsidecar/generate/seccomp.hpp"
#include "mcpsidecar/guest/supervisor.hpp"
#include "mcpsidecar/link/pod.hpp"

namespace mcpsidecar::guest {
namespace {

using namespace std::chrono_literals;
namespace pod = link::pod;

// The containers of a pod share their abstract sockets, and no other pod sees them.
constexpr sockaddr_un kLinkSocket{AF_UNIX, "\0mcpsidecar-link"};
constexpr size_t kStreams = 3;

// One byte, and room for the standard streams.
struct FdMessage {
  char byte = 0;
  iovec data{&byte, 1};
  alignas(cmsghdr) std::array<char, CMSG_SPACE(kStreams * sizeof(int))> control{};
  msghdr message{
      .msg_iov = &data, .msg_iovlen = 1, .msg_control = control.data(), .msg_controllen = control.size()};
};

Fd new_socket() { return Fd(::socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0)); }

int prepare_volumes(const Strings& words) {
  if (words.at(1) != build_id())
    throw Error("use", "the supervisor's image", "it holds another build of mcpsidecar than the server");
  const fs::path binary = fs::path(pod::kVolumes) / pod::kBinaryVolume / "mcpsidecar";
  fs::copy_file("/proc/self/exe", binary, fs::copy_options::overwrite_existing);
  for (auto left = parse_unsigned(words.at(2)).value(); left > 0; --left)
    ::mkdir((fs::path(pod::kVolumes) / std::to_string(left - 1) / pod::kOwnFolder).c_str(), 0700);
  return 0;
}

int seed_volumes(const Strings& words) {
  for (size_t i = 1; i < words.size(); i += 2) copy_folder(words[i], words.at(i + 1));
  return 0;
}

// Connects, and then blocks until the supervisor exits.
int connect_to_supervisor(bool with_streams) {
  const Fd socket = new_socket();
  const Deadline deadline = Clock::now() + 5min;
  while (::connect(socket.get(), reinterpret_cast<const sockaddr*>(&kLinkSocket), sizeof kLinkSocket) != 0) {
    if (Clock::now() > deadline) throw system_error("reach", "the supervisor");
    std::this_thread::sleep_for(10ms);
  }
  FdMessage fds;
  cmsghdr* rights = CMSG_FIRSTHDR(&fds.message);
  *rights = {CMSG_LEN(kStreams * sizeof(int)), SOL_SOCKET, SCM_RIGHTS};
  const std::array<int, kStreams> streams{STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO};
  std::memcpy(CMSG_DATA(rights), streams.data(), sizeof streams);
  if (!with_streams) fds.message.msg_controllen = 0;
  if (::sendmsg(socket.get(), &fds.message, 0) != 1) throw system_error("reach", "the supervisor");
  read_from_peer(socket.get());
  return 0;
}

// Accepts two connections, the exec target's and the relay's, then closes the listener so that sandboxed code
// can't connect. The relay passes its stdio by SCM_RIGHTS, and that becomes our link.
std::vector<Fd> await_link(Deadline deadline) {
  const Fd listener = new_socket();
  if (::bind(listener.get(), reinterpret_cast<const sockaddr*>(&kLinkSocket), sizeof kLinkSocket) != 0 ||
      ::listen(listener.get(), 2) != 0)
    throw system_error("wait for", "the link");
  std::vector<Fd> connections;
  while (connections.size() < 2) {
    pollfd incoming{listener.get(), POLLIN, 0};
    if (!poll_until({&incoming, 1}, deadline)) throw Error("its link never came");
    const Fd& connection =
        connections.emplace_back(::accept4(listener.get(), nullptr, nullptr, SOCK_CLOEXEC));
    FdMessage fds;
    if (::recvmsg(connection.get(), &fds.message, MSG_CMSG_CLOEXEC) != 1)
      throw system_error("take", "the link");
    const cmsghdr* rights = CMSG_FIRSTHDR(&fds.message);
    if (rights == nullptr) continue;
    std::array<int, kStreams> streams{};
    std::memcpy(streams.data(), CMSG_DATA(rights), sizeof streams);
    for (size_t i = 0; i < streams.size(); ++i) ::dup2(Fd(streams[i]).get(), static_cast<int>(i));
  }
  return connections;
}

// Applies the limits and the seccomp profile that Docker's flags would apply. Errors are ignored here,
// because the containment check before each command finds a missing layer.
void confine_self(rlim_t processes, rlim_t open_files, const spec::SyscallGrants& grants) {
  for (const auto& [resource, most] :
       {std::pair(RLIMIT_NPROC, processes), {RLIMIT_NOFILE, open_files}, {RLIMIT_CORE, 0}}) {
    const rlimit limit{most, most};
    ::setrlimit(resource, &limit);
  }
  std::vector<sock_filter> profile = generate::compile_seccomp_profile(grants);
  const sock_fprog program{static_cast<unsigned short>(profile.size()), profile.data()};
  ::prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
  ::prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program);
}

int supervise_pod(const Strings& words) {
  const auto number = [&](size_t at) { return parse_unsigned(words.at(at)).value(); };
  const std::vector<Fd> connections = await_link(Clock::now() + std::chrono::seconds(number(1)));
  confine_self(number(2), number(3), Json::parse(words.at(4)));
  // The host can't look into the image, so it learns the image's variables here.
  std::string variables;
  for (const auto& [name, value] : host_environment()) {
    if (!name.starts_with("KUBERNETES_")) variables.append(name).append("=").append(value).push_back('\0');
  }
  return supervise(variables);
}

}  // namespace

int run_pod_command(const Strings& words) {
  if (words.at(0) == pod::kPrepare) return prepare_volumes(words);
  if (words.at(0) == pod::kSeed) return seed_volumes(words);
  if (words.at(0) == pod::kSupervise) return supervise_pod(words);
  return connect_to_supervisor(words.at(0) == pod::kRelay);
}

}  // namespace mcpsidecar::guest
