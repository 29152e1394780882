#include "mcpsidecar/guest/cgroup.hpp"
#include "support.hpp"

namespace mcpsidecar::guest {
namespace {

// Plain files stand in for each version's cgroup, since a machine has only one.
TEST(Cgroup, ReadsBothVersions) {
  const TemporaryDirectory root;
  write_files(root.path(), {{"v1/memory/memory.stat", "rss 1\ntotal_rss_huge 2\ntotal_rss 4096\n"},
                            {"v1/memory/memory.oom_control", "oom_kill_disable 0\nunder_oom 0\noom_kill 3\n"},
                            {"v1/memory/memory.limit_in_bytes", "8192\n"},
                            {"v1/pids/pids.max", "9\n"},
                            {"v1/cpu/cpu.cfs_quota_us", "50000\n"},
                            {"v1/cpu/cpu.cfs_period_us", "100000\n"},
                            {"v2/cgroup.controllers", "cpu memory pids\n"},
                            {"v2/memory.stat", "anon_thp 1\nanon 4096\nshmem 9\n"},
                            {"v2/memory.events", "oom 7\noom_kill 3\noom_group_kill 0\n"},
                            {"v2/memory.max", "8192\n"},
                            {"v2/pids.max", "9\n"},
                            {"v2/cpu.max", "50000 100000\n"}});
  for (const char* version : {"v1", "v2"}) {
    SCOPED_TRACE(version);
    const Cgroup cgroup(root.path() / version);
    EXPECT_EQ(cgroup.anonymous(), 4096);
    EXPECT_EQ(cgroup.oom_kills(), 3);
    EXPECT_EQ(cgroup.memory_limit(), 8192);
    EXPECT_EQ(cgroup.pids_limit(), 9);
    EXPECT_EQ(cgroup.cpu_limit(), 0.5);
  }
}

TEST(Cgroup, KnowsEachWayOfSayingNoLimit) {
  const TemporaryDirectory root;
  write_files(root.path(), {{"v1/memory/memory.limit_in_bytes", "9223372036854771712\n"},
                            {"v1/cpu/cpu.cfs_quota_us", "-1\n"},
                            {"v1/cpu/cpu.cfs_period_us", "100000\n"},
                            {"v2/cgroup.controllers", "cpu memory pids\n"},
                            {"v2/memory.max", "max\n"},
                            {"v2/pids.max", "max\n"},
                            {"v2/cpu.max", "max 100000\n"}});
  for (const char* version : {"v1", "v2", "absent"}) {
    const Cgroup cgroup(root.path() / version);
    EXPECT_FALSE(cgroup.memory_limit() || cgroup.pids_limit() || cgroup.cpu_limit() || cgroup.anonymous())
        << version;
  }
}

}  // namespace
}  // namespace mcpsidecar::guest
