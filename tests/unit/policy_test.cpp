#include <linux/seccomp.h>
#include <seccomp.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <set>

#include "mcpsidecar/explain/explain.hpp"
#include "mcpsidecar/generate/image.hpp"
#include "mcpsidecar/generate/record_files.hpp"
#include "mcpsidecar/generate/seccomp.hpp"
#include "mcpsidecar/generate/squid.hpp"
#include "mcpsidecar/generate/syscalls.hpp"
#include "mcpsidecar/policy/packages.hpp"
#include "support.hpp"

namespace mcpsidecar::policy {
namespace {

Policy policy_of(const std::string& text, const Environment& host = {}) {
  return resolve(spec::parse_spec(text, "s.toml"), host);
}

std::string conf_of(const std::string& text, const Environment& host = {},
                    const std::vector<Cidr>& outer = {}) {
  return generate::squid_conf(policy_of(text, host).egress.value(), {Cidr::of("10.213.0.0/28")}, outer);
}

bool acl_holds(const std::string& conf, const std::string& name, const char* address) {
  return std::ranges::any_of(split(conf, '\n'), [&](std::string_view line) {
    return line.starts_with("acl " + name + " dst ") &&
           Cidr::of(split(line, ' ').back()).contains(Cidr::of(address));
  });
}

const std::string kDomains =
    "capabilities = [\"network\", \"mcp_client\"]\nallowed_domains = [\".microsoft.com\", \"a.com:8443\"]\n";

// Checked in the text, since a test must never aim at these.
TEST(Squid, RefusesMetadataLinkLocalAndPrivateAddressesUnlessGranted) {
  const std::string conf = conf_of(kDomains);
  for (const char* client : {"workload_private", "sidecar_private"}) {
    for (const char* address : {"169.254.169.254", "100.100.100.200", "fd00:ec2::254", "fe80::1", "::1",
                                "0.0.0.0", "172.17.0.1", "192.168.1.1"}) {
      EXPECT_TRUE(acl_holds(conf, client, address)) << client << " " << address;
    }
    EXPECT_FALSE(acl_holds(conf, client, "203.0.113.9"));
  }
  const std::string granted = conf_of(kDomains + R"(allowed_ip_addresses = ["10.1.0.0/16", "10.2.0.1:8443"])",
                                      {}, {Cidr::of("172.20.0.0/16")});
  for (const char* address : {"10.1.2.3", "172.20.0.2"})
    EXPECT_FALSE(acl_holds(granted, "workload_private", address)) << address;
  for (const char* address : {"10.2.0.1", "172.21.0.2"})
    EXPECT_TRUE(acl_holds(granted, "workload_private", address)) << address;
  EXPECT_FALSE(acl_holds(granted, "workload_private_8443", "10.2.0.1"));
  EXPECT_TRUE(acl_holds(granted, "sidecar_private", "10.1.2.3"));
}

TEST(Squid, LooksANameUpOnlyAfterItHasMatchedAList) {
  const std::string conf = conf_of(kDomains + R"(allowed_ip_addresses = ["10.0.0.1"])");
  std::map<std::string_view, std::string_view> kinds;
  size_t lookups = 0;
  for (const std::string_view line : split(conf, '\n')) {
    const auto words = split(line, ' ');
    if (words[0] == "acl")
      kinds[words[1]] = words.size() > 3 && words[3] == "-n" && words[2] == "dst" ? "literal" : words[2];
    EXPECT_EQ(contains(line, "dstdomain"), contains(line, "dstdomain -n"));
    if (words[0] != "http_access") continue;
    bool named = false;
    for (const std::string_view word : words) {
      named = named || kinds[word] == "dstdomain";
      if (kinds[word.substr(word.starts_with('!') ? 1 : 0)] != "dst") continue;
      EXPECT_TRUE(named) << line;
      ++lookups;
    }
  }
  EXPECT_GT(lookups, 0);
  EXPECT_TRUE(conf.ends_with("http_access deny unknown_client\n"));
}

TEST(Egress, TheClientsHaveSeparateListsAndAnOverrideMovesTheUpstream) {
  const Json egress = generate::resolved_profile(policy_of(
      kDomains, {{"MICROSOFT_LEARN_MCP_URL", "http://docs.internal:8080/mcp?token=hunter2"}}))["egress"];
  EXPECT_EQ(egress["sidecar"]["allowed_domains"], Json::array({"docs.internal:8080"}));
  EXPECT_EQ(egress["workload"]["closed"], Json::array({"docs.internal"}));
  const std::string literal = conf_of(kDomains + R"(allowed_ip_addresses = ["10.0.0.0/8"])",
                                      {{"MICROSOFT_LEARN_MCP_URL", "http://10.0.0.5/"}});
  EXPECT_THAT(literal, HasSubstr("acl workload_closed_ip dst -n 10.0.0.5\n"));
  EXPECT_TRUE(acl_holds(literal, "workload_private", "10.0.0.5"));
}

TEST(Image, TheTagFollowsTheBaseAndThePackagesButNotTheirOrder) {
  const auto tag = [](const std::string& text, const char* base = "1") {
    return generate::workload_recipe(policy_of(text).spec).tag(base);
  };
  const std::string two = R"(image.apt = ["git", "jq"])";
  EXPECT_EQ(tag(two), tag(R"(image.apt = ["jq", "git", "jq"])"));
  EXPECT_NE(tag(two), tag(two, "2"));
  EXPECT_NE(tag(two), tag(R"(image.apt = ["git"])"));
  EXPECT_NE(tag(two), tag("profile = \"development\"\n" + two));
}

TEST(Image, StartsFromDebian12UnlessTheSpecOrAFlagSaysOtherwise) {
  const auto base = [](std::string_view spec, std::string_view flags = "") {
    return generate::workload_recipe(spec::parse_spec(spec, "s.toml", {std::string(flags)})).base;
  };
  EXPECT_EQ(base(""), "mcpsidecar-base:bookworm");
  EXPECT_EQ(base("image.debian = 13"), "mcpsidecar-base:trixie");
  EXPECT_EQ(base("image.debian = 13", "image.base = 'mine'"), "mine");
  EXPECT_EQ(base("image.base = 'mine'", "image.debian = 13"), "mcpsidecar-base:trixie");
}

TEST(Policy, TheCpuQuotaIsWholePercentAndNeverPastTheLimit) {
  for (const auto& [cpus, percent] : {std::pair(0.125, 12), {0.29, 29}, {0.01, 1}, {2.0, 200}})
    EXPECT_EQ((Confinement{.limits = {.cpus = cpus}}.cpu_percent()), percent);
}

TEST(Image, KeepsTheToolsThatTheSpecAsksFor) {
  EXPECT_THAT(generate::workload_recipe(policy_of("").spec).dockerfile(), HasSubstr(R"("ssh",)"));
  EXPECT_THAT(generate::workload_recipe(policy_of(R"(image.apt = ["openssh-client"])").spec).dockerfile(),
              Not(HasSubstr(R"("ssh",)")));
}

TEST(Image, TheSpecsVersionOfAPackageReplacesACapabilitys) {
  EXPECT_THAT(packages_of(spec::parse_spec(kDomains + R"(image.pip = ["mcp<2"])", "s.toml")).pip,
              ElementsAre("mcp<2"));
  const char* const spelled_otherwise =
      "capabilities = [\"network\", \"openai_agents\"]\nimage.pip = [\"OpenAI_Agents==0.20.0\"]";
  EXPECT_THAT(packages_of(spec::parse_spec(spelled_otherwise, "s.toml")).pip,
              ElementsAre("OpenAI_Agents==0.20.0"));
}

TEST(Policy, ExplainsEveryCapability) {
  EXPECT_EQ(spec::all_capabilities().size(), 16);
  for (const spec::Capability& capability : spec::all_capabilities()) {
    const auto statements =
        explain::explain(policy_of("capabilities = [\"network\", \"" + capability.name + "\"]"));
    EXPECT_GT(std::ranges::count(statements, capability.name, &explain::Statement::reason), 0)
        << capability.name;
  }
}

TEST(Policy, TheHardMemoryLimitHoldsEveryFolderWhenFull) {
  const auto hard = [](const std::string& text) { return policy_of(text).confinement.hard_memory(); };
  EXPECT_GE(hard("limits.disk = \"3g\"") - hard("limits.disk = \"1g\""), 2 * kGiB);
}

TEST(Seccomp, NoGrantAllowsADangerousCall) {
  const spec::SyscallGrants everything{true, true, true, true, true, true};
  std::set<std::string> allowed;
  const Json profile = generate::seccomp_profile({.syscalls = everything});
  for (const Json& rule : profile["syscalls"]) {
    if (rule["action"] == "SCMP_ACT_ALLOW") allowed.insert(rule["names"].begin(), rule["names"].end());
  }
  for (const char* name : {"unshare", "setns", "mount", "chroot", "ptrace", "process_vm_readv", "pidfd_getfd",
                           "bpf", "keyctl", "add_key", "io_uring_setup", "userfaultfd", "perf_event_open",
                           "clone3", "open_by_handle_at", "init_module"}) {
    EXPECT_FALSE(allowed.contains(name)) << name;
  }
  // What a program needs on each architecture resolves there.
  for (const std::uint32_t architecture : {SCMP_ARCH_X86_64, SCMP_ARCH_AARCH64}) {
    for (const char* name :
         {"openat", "newfstatat", "ppoll", "clone", "epoll_pwait", "renameat2", "dup3", "rt_sigreturn"}) {
      EXPECT_TRUE(allowed.contains(name) && ::seccomp_syscall_resolve_name_arch(architecture, name) >= 0)
          << name;
    }
  }
}

// The errno of fork under the stacked filter, on the real kernel.
int fork_under(const spec::SyscallGrants& grants) {
  std::vector<sock_filter> filter = generate::compile_seccomp_filter(grants);
  const sock_fprog program{static_cast<unsigned short>(filter.size()), filter.data()};
  const pid_t child = ::fork();
  if (child == 0) {
    if (::prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) != 0 ||
        ::prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program) != 0)
      ::_exit(99);
    ::_exit(::fork() < 0 ? errno : 0);
  }
  int status = 0;
  ::waitpid(child, &status, 0);
  return WEXITSTATUS(status);
}

// Runs a compiled filter, which uses only these instructions, for a call whose arguments are all zero.
std::uint32_t verdict_of(const std::vector<sock_filter>& filter, int number) {
  const std::array<std::uint32_t, sizeof(seccomp_data) / 4> call{static_cast<std::uint32_t>(number),
                                                                 ::seccomp_arch_native()};
  std::uint32_t value = 0;
  for (size_t next = 0;;) {
    const auto [code, if_true, if_false, operand] = filter.at(next++);
    if (code == (BPF_RET | BPF_K)) return operand;
    if (code == (BPF_LD | BPF_W | BPF_ABS)) value = call.at(operand / 4);
    if (code == (BPF_ALU | BPF_AND | BPF_K)) value &= operand;
    if (code == (BPF_JMP | BPF_JA)) next += operand;
    if (code == (BPF_JMP | BPF_JEQ | BPF_K)) next += value == operand ? if_true : if_false;
    if (code == (BPF_JMP | BPF_JGT | BPF_K)) next += value > operand ? if_true : if_false;
    if (code == (BPF_JMP | BPF_JGE | BPF_K)) next += value >= operand ? if_true : if_false;
  }
}

// libseccomp before 2.5.4 could build a wrong binary tree.
TEST(Seccomp, TheCompiledFilterAllowsWhatItsRulesDoAndNoMore) {
  for (const spec::SyscallGrants grants : {spec::SyscallGrants{}, {true, true, true, true, true, true}}) {
    std::set<int> wanted;
    for (const generate::SyscallRule& rule : generate::syscall_rules(grants)) {
      if (rule.error != 0 || std::ranges::any_of(rule.tests, &generate::ArgumentTest::value)) continue;
      for (const std::string& name : rule.names) wanted.insert(::seccomp_syscall_resolve_name(name.c_str()));
    }
    const std::vector<sock_filter> filter = generate::compile_seccomp_filter(grants);
    for (int number = 0; number < 1024; ++number)
      EXPECT_EQ(verdict_of(filter, number) == SECCOMP_RET_ALLOW, wanted.contains(number)) << number;
  }
}

TEST(Seccomp, TheStackedFilterRefusesProcessesUnlessGranted) {
  EXPECT_EQ(fork_under({}), EPERM);
  EXPECT_EQ(fork_under({.processes = true}), 0);
}

}  // namespace
}  // namespace mcpsidecar::policy
