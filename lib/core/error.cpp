#include "core/error.h"

#include <algorithm>
#include <array>

namespace twinvox {
namespace {

using Named = std::pair<FaultKind, const char*>;

constexpr std::array fault_names{
    Named{FaultKind::no_plugin, "no_plugin"},
    Named{FaultKind::no_driver, "no_driver"},
    Named{FaultKind::no_device, "no_device"},
    Named{FaultKind::bad_plugin, "bad_plugin"},
    Named{FaultKind::stub_driver, "stub_driver"},
    Named{FaultKind::old_driver, "old_driver"},
    Named{FaultKind::bad_driver, "bad_driver"},
    Named{FaultKind::wrong_architecture, "wrong_architecture"},
    Named{FaultKind::device_busy, "device_busy"},
    Named{FaultKind::wrong_answer, "wrong_answer"},
    Named{FaultKind::out_of_memory, "out_of_memory"},
    Named{FaultKind::kernel_fault, "kernel_fault"},
    Named{FaultKind::watchdog, "watchdog"},
    Named{FaultKind::hardware_fault, "hardware_fault"},
    Named{FaultKind::crash, "crash"},
    Named{FaultKind::hang, "hang"},
};

}  // namespace

std::string name_of(FaultKind kind) {
  const auto* found = std::ranges::find(fault_names, kind, &Named::first);
  return found == fault_names.end() ? "other" : found->second;
}

FaultKind fault_kind_named(const std::string& name) {
  const auto* found = std::ranges::find_if(fault_names, [&](const Named& named) { return name == named.second; });
  return found == fault_names.end() ? FaultKind::other : found->first;
}

std::string describe(const Fault& fault) {
  return fmt::format("{} (stage: {}). {}", fault.cause, fault.stage, fault.remedy);
}

}  // namespace twinvox
