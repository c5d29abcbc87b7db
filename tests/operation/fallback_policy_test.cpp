#include <gtest/gtest.h>

#include "operation/fallback.h"
#include "tests/support/property.h"

namespace twinvox::test {
namespace {

/// The last is the fastest, and the one that a session chooses.
message::Listed cards(int count) {
  message::Listed listed{std::vector<DeviceInfo>(count), count - 1};
  for (int k = 0; k < count; ++k) listed.devices[k] = {.index = k, .multiprocessors = k + 1, .clock_khz = 1};
  return listed;
}

TEST(FallbackPolicy, TriesOlderPluginsThenSlowerCardsThenTheCpu) {
  FallbackPolicy policy({}, 2);
  EXPECT_TRUE(policy.learn_of(cards(3)).empty());
  std::vector<std::pair<int, size_t>> tried;
  for (std::optional attempt = Attempt{2}; attempt;) {
    tried.emplace_back(attempt->device, attempt->plugin);
    attempt = policy.after_failure(*attempt, FaultKind::wrong_architecture, false, false).next;
  }
  EXPECT_EQ(tried, (std::vector<std::pair<int, size_t>>{{2, 0}, {2, 1}, {1, 0}, {1, 1}, {0, 0}, {0, 1}}));
}

TEST(FallbackPolicy, NeverUsesACardThatWasNotNamed) {
  FallbackPolicy policy({.backend = {.devices = {0, 1}}}, 1);
  EXPECT_TRUE(policy.learn_of(cards(3)).empty());
  const auto beside_another = policy.after_failure({0}, FaultKind::kernel_fault, true, true);
  EXPECT_EQ(beside_another.reaction, Reaction::other_gpu);
  EXPECT_FALSE(beside_another.next);
  EXPECT_EQ(policy.after_failure({1}, FaultKind::kernel_fault, true, false).reaction, Reaction::cpu);
}

TEST(FallbackPolicy, EndsAndWaitsLittleLongerThanOneTimeoutWhateverFails) {
  check_property(200, [] {
    const int devices = any_integer(1, 8), plugins = any_integer(1, 3);
    FallbackPolicy policy({.gpu_timeout = 10}, plugins);
    policy.learn_of(cards(devices));
    std::set<std::pair<int, size_t>> tried;
    double waited = 0;
    for (std::optional attempt = Attempt{devices - 1}; attempt;) {
      RC_ASSERT(tried.emplace(attempt->device, attempt->plugin).second);
      const auto kind =
          *rc::gen::element(FaultKind::hang, FaultKind::crash, FaultKind::old_driver, FaultKind::device_busy);
      waited += kind == FaultKind::hang ? policy.start_timeout() : 0;
      const auto [reaction, next] = policy.after_failure(*attempt, kind, false, false);
      RC_ASSERT(next.has_value() == (reaction != Reaction::cpu));
      attempt = next;
    }
    RC_ASSERT(waited < 13.01);
  });
}

}  // namespace
}  // namespace twinvox::test
