#pragma once

#include <fmt/core.h>
#include <twinvox/run.h>

#include <span>

namespace twinvox::v1 {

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

}  // namespace twinvox::v1
