#pragma once

#include <string>

namespace twinvox {

enum class ExitCode { done = 0, comparison_failed = 1, bad_input = 2, backend_unusable = 3, failed = 4 };

struct Failure {
  ExitCode code;
  std::string text;
};

/// What the exception being handled means to the user.
Failure current_failure();

}  // namespace twinvox
