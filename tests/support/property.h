#pragma once

#include <gtest/gtest.h>
#include <rapidcheck.h>

#include <sstream>

#include "core/vector.h"

namespace twinvox::test {

/// Checks a RapidCheck property on the same cases in every run.
template <typename Property>
void check_property(int cases, Property&& property) {
  rc::detail::TestParams parameters;
  parameters.seed = 1;
  parameters.maxSuccess = cases;
  const auto result =
      rc::detail::checkTestable(std::forward<Property>(property), rc::detail::TestMetadata(), parameters);
  std::ostringstream message;
  rc::detail::printResultMessage(result, message);
  EXPECT_TRUE(result.template is<rc::detail::SuccessResult>()) << message.str();
}

/// From low to high, both included, however early the case.
inline int any_integer(int low, int high) {
  return *rc::gen::resize(rc::kNominalSize, rc::gen::inRange(low, high + 1));
}
inline double any_real(double low, double high) { return low + (high - low) * any_integer(0, 100000) / 1e5; }

inline Vec3 any_vector(double reach) {
  return {any_real(-reach, reach), any_real(-reach, reach), any_real(-reach, reach)};
}

}  // namespace twinvox::test
