#pragma once

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <stdexcept>
#include <string>
#include <utility>

namespace twinvox {

/// The request or one of its files is wrong. The message names the file, the cause and the remedy.
class InputError : public std::runtime_error {
 public:
  template <typename... Values>
  explicit InputError(fmt::format_string<Values...> format, Values&&... values)
      : std::runtime_error(fmt::format(format, std::forward<Values>(values)...)) {}
};

enum class FaultKind {
  no_plugin,
  no_driver,
  no_device,
  bad_plugin,
  stub_driver,
  old_driver,
  bad_driver,
  wrong_architecture,
  device_busy,
  wrong_answer,
  out_of_memory,
  kernel_fault,
  watchdog,
  hardware_fault,
  crash,
  hang,
  other,
};

/// The name under which reports list a kind of fault.
std::string name_of(FaultKind kind);
FaultKind fault_kind_named(const std::string& name);

/// Why a GPU could not be used, or stopped working.
struct Fault {
  FaultKind kind = FaultKind::other;
  std::string stage;
  std::string cause;
  std::string remedy;
};

/// One line with the cause, the stage and the remedy.
std::string describe(const Fault& fault);

/// A backend failed. Another backend, or smaller pieces, may still do the job.
class BackendError : public std::runtime_error {
 public:
  explicit BackendError(Fault fault) : std::runtime_error(describe(fault)), fault_(std::move(fault)) {}
  const Fault& fault() const { return fault_; }

 private:
  Fault fault_;
};

}  // namespace twinvox
