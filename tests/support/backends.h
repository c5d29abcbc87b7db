#pragma once

#include <gtest/gtest.h>

#include "backend/backend.h"

namespace twinvox::test {

/// Why no test can use a GPU; empty if they can. With TWINVOX_REQUIRE_GPU set, that is also a failure.
std::string why_no_gpu();

/// One test body for "cpu" and "cuda". Nothing falls back here: the backend is the one named, or the test is skipped.
class OnBackend : public testing::TestWithParam<std::string> {
 protected:
  void SetUp() override;
  static Backend& backend() { return backend_named(GetParam()); }
  static Backend& backend_named(const std::string& name);
};

}  // namespace twinvox::test

#define TWINVOX_ON_BOTH_BACKENDS(suite) \
  INSTANTIATE_TEST_SUITE_P(On, suite, testing::Values("cpu", "cuda"), [](const auto& test) { return test.param; })

#define TWINVOX_NEEDS_GPU() \
  if (const std::string reason = twinvox::test::why_no_gpu(); !reason.empty()) GTEST_SKIP() << reason
