#pragma once

#include <cstdint>

namespace twinvox {

/// SplitMix64: unlike the standard engines it costs nothing to start, so every sample can have its own.
struct SplitMix {
  using result_type = std::uint64_t;
  static constexpr result_type min() { return 0; }
  static constexpr result_type max() { return ~result_type{0}; }

  result_type operator()() {
    result_type bits = state += 0x9E3779B97F4A7C15;
    bits = (bits ^ bits >> 30) * 0xBF58476D1CE4E5B9;
    bits = (bits ^ bits >> 27) * 0x94D049BB133111EB;
    return bits ^ bits >> 31;
  }

  std::uint64_t state;
};

}  // namespace twinvox
