#pragma once

#include "core/error.h"

namespace twinvox {

enum class ExitCode { done = 0, comparison_failed = 1, bad_input = 2, backend_unusable = 3, failed = 4 };

struct Failure {
  ExitCode code;
  std::string text;
};

/// What the exception being handled means to the user.
inline Failure current_failure() {
  try {
    throw;
  } catch (const InputError& error) {
    return {ExitCode::bad_input, error.what()};
  } catch (const BackendError& error) {
    return {ExitCode::backend_unusable, std::string("the CUDA backend is unusable: ") + error.what()};
  } catch (const std::bad_alloc&) {
    return {ExitCode::failed, "out of memory; give --memory a lower limit"};
  } catch (const std::exception& error) {
    return {ExitCode::failed, error.what()};
  }
}

}  // namespace twinvox
