// Cards that are really the CPU: TWINVOX_TEST_DEVICES of them, each faster than the one before.
// One reports TWINVOX_TEST_FREE_MEMORY as free, and fails to allocate more than TWINVOX_TEST_REAL_MEMORY.

#include <cstdlib>

#include "core/text.h"
#include "cpu/backend.h"
#include "tests/plugins/faulty_backend.h"

namespace twinvox::test {
namespace {

class PretendPlugin final : public Plugin {
 public:
  PluginInfo info() const override { return {"0.0", {"pretend"}}; }
  std::string driver_version() override { return "0.0"; }

  std::vector<DeviceInfo> devices() override {
    const char* count = std::getenv("TWINVOX_TEST_DEVICES");
    std::vector<DeviceInfo> cards(count == nullptr ? 1 : std::stoi(count));
    for (int index = 0; index < std::ssize(cards); ++index) {
      cards[index] = {.index = index,
                      .name = "pretend",
                      .multiprocessors = index + 1,
                      .clock_khz = 1,
                      .total_bytes = 8 * gibibyte,
                      .compute_mode = "default"};
    }
    return cards;
  }

  std::unique_ptr<Backend> open(int index) override {
    const auto unknown = [](const std::string&) { std::abort(); };
    provoke(index, "open", unknown);
    return make_faulty(cpu::make_backend(), index, unknown);
  }
};

}  // namespace
}  // namespace twinvox::test

twinvox::Plugin* twinvox_plugin(const char* /*version*/) {
  static twinvox::test::PretendPlugin plugin;
  return &plugin;
}
