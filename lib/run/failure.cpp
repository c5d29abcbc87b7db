#include "run/failure.h"

#include "core/error.h"

namespace twinvox {

Failure current_failure() {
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
