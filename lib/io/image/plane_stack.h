#pragma once

#include "core/vector.h"

namespace twinvox {

/// How two or more planes follow each other.
struct PlaneStack {
  Vec3 step;            ///< The mean, from one to the next.
  bool is_even = true;  ///< Whether each lies within a twentieth of a step of where that puts it.
  size_t oddest = 1;    ///< The plane whose gap from the one before is furthest from the mean.
  double oddest_gap = 0;
};

template <typename Position>
PlaneStack stack_of(size_t count, const Position& position) {
  PlaneStack stack{1 / static_cast<double>(count - 1) * (position(count - 1) - position(0))};
  const double mean = stack.oddest_gap = norm(stack.step);
  for (size_t plane = 1; plane < count; ++plane) {
    if (norm(position(plane) - position(0) - static_cast<double>(plane) * stack.step) > 0.05 * mean)
      stack.is_even = false;
    const double gap = norm(position(plane) - position(plane - 1));
    if (std::abs(gap - mean) > std::abs(stack.oddest_gap - mean)) stack.oddest = plane, stack.oddest_gap = gap;
  }
  return stack;
}

}  // namespace twinvox
