#include "mcpsidecar/generate/seccomp.hpp"

#include <netinet/in.h>
#include <seccomp.h>
#include <sys/mman.h>
#include <sys/personality.h>
#include <unistd.h>

#include <memory>
#include <set>

#include <nlohmann/json.hpp>

#include "mcpsidecar/base/error.hpp"
#include "mcpsidecar/base/fd.hpp"
#include "mcpsidecar/generate/syscalls.hpp"

namespace mcpsidecar::generate {
namespace {

// From here on, a syscall has the same number on every architecture.
constexpr int kFirstSharedNumber = 424;
constexpr int kLastSharedNumber = 511;

// The supervisor forks, and libseccomp hands it a compiled filter through a memfd.
std::vector<SyscallRule> profile_rules(spec::SyscallGrants grants) {
  grants.processes = true;
  grants.memfd = true;
  std::vector<SyscallRule> rules = syscall_rules(grants);
  // A harmless call that only the stacked filter refuses, which is how the check before each command sees
  // that filter, and the call that undoes it.
  for (const std::uint64_t persona : {std::uint64_t{UNAME26}, std::uint64_t{PER_LINUX}})
    rules.push_back({{"personality"}, {{0, 0xffffffff, persona}}});
  return rules;
}

void require_known(const std::string& name) {
  for (const std::uint32_t architecture : {SCMP_ARCH_X86_64, SCMP_ARCH_AARCH64}) {
    if (::seccomp_syscall_resolve_name_arch(architecture, name.c_str()) >= 0) return;
  }
  throw Error("resolve the syscall", name, "libseccomp doesn't know it",
              "build with libseccomp 2.5.4 or later");
}

void check(int result) {
  if (result < 0) throw system_error("compile", "the seccomp filter", -result);
}

}  // namespace

Json seccomp_profile(const policy::Confinement& confinement) {
  spec::SyscallGrants grants = confinement.syscalls;
  // The supervisor listens for the relays, and for whatever else crosses the link.
  grants.listen |= !confinement.relays.empty() || confinement.loopback_only;
  grants.take_descriptors = confinement.loopback_only;
  Json syscalls = Json::array();
  for (const SyscallRule& rule : profile_rules(grants)) {
    for (const std::string& name : rule.names) require_known(name);
    Json entry{{"names", rule.names}, {"action", rule.error == 0 ? "SCMP_ACT_ALLOW" : "SCMP_ACT_ERRNO"}};
    if (rule.error != 0) entry["errnoRet"] = rule.error;
    for (const ArgumentTest& test : rule.tests) {
      entry["args"].push_back({{"index", test.index},
                               {"op", "SCMP_CMP_MASKED_EQ"},
                               {"value", test.mask},
                               {"valueTwo", test.value}});
    }
    syscalls.push_back(std::move(entry));
  }
  // No sub-architectures: a call through the 32-bit or x32 entry kills the caller.
  const auto only = [](const char* name) {
    return Json{{"architecture", name}, {"subArchitectures", Json::array()}};
  };
  return {{"defaultAction", "SCMP_ACT_ERRNO"},
          {"archMap", Json::array({only("SCMP_ARCH_X86_64"), only("SCMP_ARCH_AARCH64")})},
          {"syscalls", std::move(syscalls)}};
}

namespace {

using Filter = std::unique_ptr<void, decltype(&::seccomp_release)>;

Filter new_filter(std::uint32_t default_action) {
  Filter filter(::seccomp_init(default_action), ::seccomp_release);
  if (!filter) check(-ENOMEM);
  return filter;
}

std::vector<sock_filter> exported(const Filter& filter) {
  const Fd compiled(::memfd_create("filter", MFD_CLOEXEC));
  if (!compiled) check(-errno);
  check(::seccomp_export_bpf(filter.get(), compiled.get()));
  std::vector<sock_filter> program(BPF_MAXINSNS);
  const ssize_t size = ::pread(compiled.get(), program.data(), program.size() * sizeof(sock_filter), 0);
  if (size <= 0) check(-EIO);
  program.resize(static_cast<size_t>(size) / sizeof(sock_filter));
  return program;
}

std::vector<sock_filter> compile(const std::vector<SyscallRule>& rules) {
  const Filter filter = new_filter(SCMP_ACT_ERRNO(EPERM));
  check(::seccomp_attr_set(filter.get(), SCMP_FLTATR_ACT_BADARCH, SCMP_ACT_KILL_PROCESS));
  // To load a filter, the kernel runs it once for each syscall. That is several times as fast for a binary
  // tree as for a list, and every command loads one.
  constexpr std::uint32_t kBinaryTree = 2;
  check(::seccomp_attr_set(filter.get(), SCMP_FLTATR_CTL_OPTIMIZE, kBinaryTree));

  std::set<int> listed;
  for (const SyscallRule& rule : rules) {
    std::vector<scmp_arg_cmp> tests;
    tests.reserve(rule.tests.size());
    for (const ArgumentTest& test : rule.tests)
      tests.push_back({test.index, SCMP_CMP_MASKED_EQ, test.mask, test.value});
    const std::uint32_t action =
        rule.error == 0 ? SCMP_ACT_ALLOW : SCMP_ACT_ERRNO(static_cast<unsigned>(rule.error));
    for (const std::string& name : rule.names) {
      const int number = ::seccomp_syscall_resolve_name(name.c_str());
      if (number < 0) continue;  // It belongs to the other architecture.
      listed.insert(number);
      check(::seccomp_rule_add_array(filter.get(), action, number, static_cast<unsigned>(tests.size()),
                                     tests.data()));
    }
  }
  // A new libc tries new syscalls first, and goes back to the old ones only on ENOSYS.
  for (int number = kFirstSharedNumber; number <= kLastSharedNumber; ++number) {
    if (!listed.contains(number)) check(::seccomp_rule_add(filter.get(), SCMP_ACT_ERRNO(ENOSYS), number, 0));
  }

  return exported(filter);
}

}  // namespace

std::vector<sock_filter> compile_seccomp_filter(const spec::SyscallGrants& grants) {
  return compile(syscall_rules(grants));
}

std::vector<sock_filter> compile_bind_notifier() {
  const Filter filter = new_filter(SCMP_ACT_ALLOW);
  for (const size_t size : {sizeof(sockaddr_in), sizeof(sockaddr_in6), sizeof(sockaddr_storage)}) {
    const scmp_arg_cmp has_size{2, SCMP_CMP_MASKED_EQ, 0xffffffff, size};
    check(::seccomp_rule_add_array(filter.get(), SCMP_ACT_NOTIFY, SCMP_SYS(bind), 1, &has_size));
  }
  return exported(filter);
}

std::vector<sock_filter> compile_seccomp_profile(const spec::SyscallGrants& grants) {
  return compile(profile_rules(grants));
}

}  // namespace mcpsidecar::generate
