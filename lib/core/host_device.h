#pragma once

/// Marks a formula that both backends compile.
#ifdef __CUDACC__
#define TWINVOX_HOST_DEVICE __host__ __device__ __forceinline__
#else
#define TWINVOX_HOST_DEVICE inline __attribute__((always_inline))
#endif
