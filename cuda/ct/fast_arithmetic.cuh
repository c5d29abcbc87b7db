#pragma once

// What the inner loops use in place of conversions and divisions, which run at a fraction of the rate.

namespace twinvox::cuda {

/// Adding this while rounding down leaves a number's floor in the low bits of the sum.
constexpr float floor_bias = 12582912.0F;
constexpr unsigned floor_bias_bits = 0x4B400000;

__device__ __forceinline__ float reciprocal(float value) {
  float result = 0;
  asm("rcp.approx.ftz.f32 %0, %1;" : "=f"(result) : "f"(value));
  return result;
}

/// Addresses are 32-bit, so that the bias of a floor wraps away when it is folded into them.
__device__ __forceinline__ float load_shared(unsigned address) {
  return *static_cast<const float*>(__cvta_shared_to_generic(address));
}

__device__ __forceinline__ void add_shared(unsigned address, unsigned value) {
  atomicAdd(static_cast<unsigned*>(__cvta_shared_to_generic(address)), value);
}

}  // namespace twinvox::cuda
