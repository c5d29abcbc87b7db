#pragma once

#include <algorithm>
#include <vector>

#include "core/grid.h"
#include "maths/centred_grid.h"

namespace twinvox {

inline Int3 as_int3(const Size3& size) {
  return {static_cast<int>(size[0]), static_cast<int>(size[1]), static_cast<int>(size[2])};
}
inline Vec3 widened(Float3 v) { return {v.x, v.y, v.z}; }
inline Float3 narrowed(const Vec3& v) {
  return {static_cast<float>(v.x), static_cast<float>(v.y), static_cast<float>(v.z)};
}

/// What `function` gives for each of the inputs.
template <typename Value>
std::vector<Value> transformed(const auto& inputs, auto function) {
  std::vector<Value> values(std::size(inputs));
  std::ranges::transform(inputs, values.begin(), function);
  return values;
}

/// Those below `count` that meet a condition, ascending.
std::vector<int64_t> indices_where(int64_t count, auto condition) {
  std::vector<int64_t> indices;
  for (int64_t index = 0; index < count; ++index) {
    if (condition(index)) indices.push_back(index);
  }
  return indices;
}

}  // namespace twinvox
