#pragma once

/// Marks a formula that both backends compile.
#ifdef __CUDACC__
#define TWINVOX_HOST_DEVICE __host__ __device__ __forceinline__
#else
#define TWINVOX_HOST_DEVICE inline __attribute__((always_inline))
#endif

/// Precedes a short loop of known length, so that its arrays stay in registers and the loop around it vectorises.
#if defined(__CUDA_ARCH__)
#define TWINVOX_UNROLL _Pragma("unroll")
#elif defined(__CUDACC__)
#define TWINVOX_UNROLL
#else
#define TWINVOX_UNROLL _Pragma("GCC unroll 32")
#endif

/// The same for a loop that is too long for the CPU's registers.
#if defined(__CUDA_ARCH__)
#define TWINVOX_UNROLL_ON_GPU _Pragma("unroll")
#else
#define TWINVOX_UNROLL_ON_GPU
#endif
