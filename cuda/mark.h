#pragma once

#include <cuda_runtime_api.h>

#include <cstdint>

namespace twinvox::cuda {

/// Has the GPU store `serial` once everything before it on the stream is complete.
void launch_mark(cudaStream_t stream, volatile std::uint64_t* target, std::uint64_t serial);

}  // namespace twinvox::cuda
