#include "mcpsidecar/guest/cgroup.hpp"
#include "support.hpp"

namespace mcpsidecar::guest {
namespace {

// Plain files stand in for each version's cgroup, since a machine has only one.
TEST(MemoryCgroup, ReadsBothVersionsAndRefusesToGoWithout) {
  const TemporaryDirectory root;
  write_files(root.path(), {{"v1/memory/memory.stat", "rss 1\ntotal_rss_huge 2\ntotal_rss 4096\n"},
                            {"v1/memory/memory.oom_control", "oom_kill_disable 0\nunder_oom 0\noom_kill 3\n"},
                            {"v2/memory.stat", "anon_thp 1\nanon 4096\nshmem 9\n"},
                            {"v2/memory.events", "oom 7\noom_kill 3\noom_group_kill 0\n"}});
  for (const char* version : {"v1", "v2"}) {
    const MemoryCgroup cgroup(root.path() / version);
    EXPECT_EQ(cgroup.anonymous(), 4096) << version;
    EXPECT_EQ(cgroup.oom_kills(), 3) << version;
  }
  EXPECT_THAT(failure_of([&] { const MemoryCgroup absent(root.path()); }), HasSubstr("no memory cgroup"));
}

}  // namespace
}  // namespace mcpsidecar::guest
