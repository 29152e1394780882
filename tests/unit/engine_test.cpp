#include "mcpsidecar/engine/build_settings.hpp"
#include "mcpsidecar/engine/network.hpp"
#include "support.hpp"

namespace mcpsidecar::engine {
namespace {

TEST(Subnets, AvoidRoutesAndResolversAndMoveOnFromAFullRange) {
  const std::vector ranges{Cidr::of("10.213.0.0/16"), Cidr::of("172.30.0.0/27")};
  EXPECT_EQ(free_subnets(ranges, {}).size(), 4096);
  const auto left = free_subnets(ranges, {Cidr::of("10.0.0.0/8"), Cidr::of("172.30.0.2")});
  ASSERT_EQ(left.size(), 1);
  EXPECT_EQ(left[0].text(), "172.30.0.16/28");
}

TEST(PipConfig, GivesOnlyTheIndexSettings) {
  const Environment expected{{"PIP_INDEX_URL", "https://u:p=@a/simple"},
                             {"PIP_EXTRA_INDEX_URL", "https://b https://c"}};
  EXPECT_EQ(
      pip_index_settings(
          "[global]\r\nindex-url: https://u:p=@a/simple\r\nuser = true\r\n# trusted-host = x\r\n"
          "[install]\r\nextra_index_url =\r\n  https://b\r\n  https://c\r\n[search]\r\nindex-url = no\r\n"),
      expected);
}

}  // namespace
}  // namespace mcpsidecar::engine
