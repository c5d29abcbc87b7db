#include "ct/iterative/variation.h"

#include "core/parallel.h"

namespace twinvox::ct {

// Projected gradient steps on the dual: a flow from each voxel to its next neighbours, no longer than the weight.
void reduce_variation(const Size3& size, double weight, bool positive, std::span<float> volume, int steps) {
  const Size3 stride{1, size[0], size[0] * size[1]};
  const std::vector<float> given(volume.begin(), volume.end());
  std::vector<std::array<float, 3>> flows(volume.size());
  const auto each_voxel = [&](const auto& visit) {
    parallel_for(size[2], [&](int64_t z) {
      for (int64_t y = 0; y < size[1]; ++y)
        for (int64_t x = 0; x < size[0]; ++x) visit(Size3{x, y, z}, z * stride[2] + y * stride[1] + x);
    });
  };
  for (int step = 0; step < steps; ++step) {
    each_voxel([&](const Size3& index, int64_t at) {
      constexpr float longest_stable_step = 1.0F / 6;
      float square = 0;
      for (int axis = 0; axis < 3; ++axis) {
        if (index[axis] + 1 < size[axis])
          flows[at][axis] += longest_stable_step * (volume[at] - volume[at + stride[axis]]);
        square += flows[at][axis] * flows[at][axis];
      }
      const auto scale = static_cast<float>(weight / std::max<double>(std::sqrt(square), weight));
      for (float& flow : flows[at]) flow *= scale;
    });
    each_voxel([&](const Size3& index, int64_t at) {
      float value = given[at];
      for (int axis = 0; axis < 3; ++axis)
        value += (index[axis] > 0 ? flows[at - stride[axis]][axis] : 0) - flows[at][axis];
      volume[at] = positive ? std::max(value, 0.0F) : value;
    });
  }
}

}  // namespace twinvox::ct
