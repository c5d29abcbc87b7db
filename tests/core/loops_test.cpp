#include <dlfcn.h>

#include <numeric>

#include "backend/buffer.h"
#include "core/parallel.h"
#include "operation/plugins.h"
#include "tests/support/backends.h"
#include "tests/support/data.h"

namespace twinvox::test {
namespace {

class BackendLoops : public OnBackend {
 protected:
  static Loops& loops() { return backend().loops("testing"); }
};
TWINVOX_ON_BOTH_BACKENDS(BackendLoops);

TEST_P(BackendLoops, ABufferStartsAsZerosAndCopiesAnyPart) {
  Buffer<int> buffer(loops(), 6);
  buffer.upload(std::vector{7, 8, 9}, 2);
  std::vector<int> all(6, -1), part(2);
  buffer.download(all);
  buffer.download(part, 3);
  EXPECT_EQ(all, (std::vector{0, 0, 7, 8, 9, 0}));
  EXPECT_EQ(part, (std::vector{8, 9}));
}

TEST_P(BackendLoops, ADeviceCountsItsBuffersUntilTheyAreGone) {
  const int64_t bytes = backend().peak_device_bytes() + 4096;
  for (int round = 0; round < 2; ++round) const Buffer<std::byte> buffer(loops(), bytes);
  EXPECT_EQ(backend().peak_device_bytes(), backend().is_gpu() ? bytes : 0);
}

TEST_P(BackendLoops, AMirrorCopiesOnlyForADevice) {
  std::vector<float> values{1, 2, 3};
  const auto mirror = Buffer<float>::mirror(loops(), values);
  EXPECT_EQ(mirror.data() != values.data(), backend().is_gpu());
  loops().for_each(3, Multiply{mirror.data(), mirror.data(), mirror.data()});
  mirror.download(values);
  EXPECT_EQ(values, (std::vector<float>{1, 4, 9}));
  EXPECT_EQ(Buffer<float>::mirror(loops(), {}).data(), nullptr);
}

TEST_P(BackendLoops, StepsVisitEachElementOnceAndNoOther) {
  for (const int64_t count : {0, 1, 597, 100'003}) {
    const Buffer<float> ones(loops(), count + 2), sums(loops(), count + 2);
    loops().for_each(count + 2, Fill{1, ones.data()});
    loops().for_each(count, Combine<float>{3, ones.data(), 1, sums.data() + 1});
    std::vector<float> found(count + 2), expected(count + 2, 3);
    expected.front() = expected.back() = 0;
    sums.download(found);
    EXPECT_TRUE(found == expected) << count;
    EXPECT_EQ(loops().sum(count, Magnitude{ones.data()}), count);
  }
}

TEST_P(BackendLoops, SumsAreAccurateAndRepeatExactly) {
  constexpr int64_t count = 2'500'009;  // More than a GPU's blocks take in one round.
  const std::vector<float> x = noise(count), y = noise(count, 2);
  const auto left = Buffer<const float>::mirror(loops(), x), right = Buffer<const float>::mirror(loops(), y);
  const double expected =
      std::inner_product(x.begin(), x.end(), y.begin(), 0.0, std::plus(), std::multiplies<double>());
  const double found = loops().sum(count, Product{left.data(), right.data()});
  EXPECT_NEAR(found / expected, 1, 1e-12);
  EXPECT_NEAR(loops().dots(left.data(), 1, right.data(), count).front() / expected, 1, 1e-6);
  const int threads = thread_count();
  set_thread_count(1);
  EXPECT_EQ(loops().sum(count, Product{left.data(), right.data()}), found);
  set_thread_count(threads);
}

TEST(PluginVersion, TheReleaseNumberAloneIsRefused) {
  const std::vector<Path> plugins = find_plugins();
  if (plugins.empty()) GTEST_SKIP() << "there is no plug-in";
  void* library = dlopen(plugins.front().c_str(), RTLD_NOW);
  ASSERT_NE(library, nullptr);
  const auto entry = reinterpret_cast<decltype(&twinvox_plugin)>(dlsym(library, "twinvox_plugin"));
  EXPECT_EQ(entry(TWINVOX_VERSION), nullptr);
  EXPECT_NE(entry(plugin_version().c_str()), nullptr);
}

}  // namespace
}  // namespace twinvox::test
