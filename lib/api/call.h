#pragma once

#include <fmt/core.h>
#include <twinvox/run.h>

#include <functional>
#include <span>
#include <utility>

#include "operation/operation.h"

// What the library's functions share: their hidden values, the checks of their arguments, and the run itself.

namespace twinvox::v1 {

/// Each public class holds one pointer to values that never change. A null one stands for the defaults.
struct Hidden {
  template <typename Holder>
  static const auto& values_of(const Holder& holder) {
    static const typename Holder::Values defaults{};
    return holder.values_ ? *holder.values_ : defaults;
  }

  /// A copy of `holder` with `change` applied to its values.
  template <typename Holder, typename Change>
  static Holder changed(Holder holder, Change change) {
    auto values = std::make_shared<typename Holder::Values>(values_of(holder));
    change(*values);
    holder.values_ = std::move(values);
    return holder;
  }
};

template <typename... Values>
[[noreturn]] void refuse(fmt::format_string<Values...> format, Values&&... values) {
  throw InputError(fmt::format(format, std::forward<Values>(values)...));
}

/// Refuses NaN too.
void check_between(const char* name, double value, double low, double high);
void check_length(const char* name, std::size_t length, std::int64_t needed);
void check_finite(const char* name, std::span<const float> values);
/// After a failure on the GPU the input is read again, so the output may not lie on it.
void check_apart(std::span<const float> input, std::span<const float> output);

/// Has `make` build an operation on the caller's arrays, and runs it where the options say. Throws the public errors.
Report call(const RunOptions& options, const std::function<Operation&(Findings&)>& make);

}  // namespace twinvox::v1
