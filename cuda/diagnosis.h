#pragma once

#include <cuda_runtime_api.h>

#include <string>
#include <vector>

#include "core/error.h"

namespace twinvox::cuda {

/// What an error code means to a user, and what to do about it.
Fault diagnose(cudaError_t status, const std::string& stage);

/// Whether a kernel, rather than the call that returned the code, is at fault.
bool is_raised_by_kernel(cudaError_t status);

/// "13.0" from 13000.
std::string version_text(int version);

/// "sm_90" for machine code and "compute_120" for PTX.
std::vector<std::string> built_architectures();

}  // namespace twinvox::cuda
