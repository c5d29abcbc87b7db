#include "core/error.h"

#include <algorithm>
#include <array>

namespace twinvox {
namespace {

constexpr std::array fault_names{
    "no_plugin",  "no_driver",          "no_device",   "bad_plugin",   "stub_driver",   "old_driver",
    "bad_driver", "wrong_architecture", "device_busy", "wrong_answer", "out_of_memory", "kernel_fault",
    "watchdog",   "hardware_fault",     "crash",       "hang",         "other"};
static_assert(fault_names.size() == static_cast<size_t>(FaultKind::other) + 1, "one for each kind, in the same order");

}  // namespace

std::string name_of(FaultKind kind) { return fault_names[static_cast<int>(kind)]; }

FaultKind fault_kind_named(const std::string& name) {
  const auto* found = std::find(fault_names.begin(), fault_names.end(), name);
  return found == fault_names.end() ? FaultKind::other : static_cast<FaultKind>(found - fault_names.begin());
}

std::string describe(const Fault& fault) {
  return fmt::format("{} (stage: {}). {}", fault.cause, fault.stage, fault.remedy);
}

}  // namespace twinvox
