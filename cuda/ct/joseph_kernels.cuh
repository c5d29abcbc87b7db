#pragma once

#include "maths/joseph.h"

namespace twinvox::cuda {

/// Copies a volume so that its third axis is the fastest and its first the slowest.
struct SwapAxes {
  VoxelFrame frame;
  const float* voxels;
  float* swapped;

  __device__ void operator()(int64_t z, int64_t y, int64_t x, int64_t offset) const {
    swapped[offset] = voxels[(z * frame.size[1] + y) * frame.size[0] + x];
  }
};

/// As sum_along(), in floats. Neighbouring rays that run along x read neighbouring voxels of the swapped copy.
struct SumRay {
  VoxelFrame frame;
  const ViewRays* views;
  const float *voxels, *swapped;  ///< The second may be null.
  float* pixels;

  __device__ void operator()(int64_t column, int64_t row, int64_t view, int64_t offset) const {
    const RayCourse course = course_of(voxel_ray(views[view], frame, column, row), frame, 0, frame.size[1]);
    const int64_t x = frame.size[0], y = frame.size[1], z = frame.size[2];
    const bool swaps = course.along == 0 && swapped != nullptr;
    const auto stride = [&](int axis) {
      return axis == 1 ? (swaps ? z : x) : axis == (swaps ? 2 : 0) ? 1 : y * (swaps ? z : x);
    };
    const int64_t to_next = stride(course.along), to_a = stride(course.a), to_b = stride(course.b);
    const auto count_a = static_cast<unsigned>(course.a == 0 ? x : y),
               count_b = static_cast<unsigned>(course.b == 1 ? y : z);
    const float* plane = (swaps ? swapped : voxels) + course.first * to_next;
    const auto start = [&](int side) {
      return static_cast<float>(course.at_zero[side] + course.slope[side] * course.first);
    };
    const float start_a = start(0), start_b = start(1);
    const auto slope_a = static_cast<float>(course.slope[0]), slope_b = static_cast<float>(course.slope[1]);
    const auto planes = static_cast<int>(course.last - course.first + 1);
    float sum = 0, gone = 0;
#pragma unroll 2
    for (int k = 0; k < planes; ++k, plane += to_next, gone += 1) {
      int i = 0, j = 0;
      const float s = fraction_of(start_a + gone * slope_a, i), t = fraction_of(start_b + gone * slope_b, j);
      const bool i0 = static_cast<unsigned>(i) < count_a, i1 = static_cast<unsigned>(i + 1) < count_a;
      const bool j0 = static_cast<unsigned>(j) < count_b, j1 = static_cast<unsigned>(j + 1) < count_b;
      const float* near = plane + i * to_a + j * to_b;
      const float v00 = i0 && j0 ? __ldg(near) : 0, v10 = i1 && j0 ? __ldg(near + to_a) : 0;
      const float v01 = i0 && j1 ? __ldg(near + to_b) : 0, v11 = i1 && j1 ? __ldg(near + to_a + to_b) : 0;
      const float low = v00 + s * (v10 - v00), high = v01 + s * (v11 - v01);
      sum += low + t * (high - low);
    }
    pixels[offset] = sum * course.step;
  }

  /// The floor by an addition that rounds down, since conversions run at a fraction of the rate.
  __device__ static float fraction_of(float position, int& floor) {
    constexpr float shift = 0x1.8p23F;
    const float shifted = __fadd_rd(position, shift);
    floor = __float_as_int(shifted) - __float_as_int(shift);
    return position - (shifted - shift);
  }
};

/// A view of a cone beam on a flat detector whose columns run along the volume's second axis, in voxel indices.
/// The ray to pixel (u, v) spans first + u × across, but for its y, which is first.y + v × rise.
struct UprightView {
  float source_x, source_y, source_z, first_x, first_y, first_z, across_x, across_z, rise;
};

/// What the rays of one column of such a view share, as linear functions of a voxel's x and z: how far from the voxel
/// they cross its plane, and at what share of their length.
struct alignas(8) ColumnCourse {
  float miss, miss_x, miss_z, share, share_x, share_z;
};

struct FindColumnCourse {
  VoxelFrame frame;
  const ViewRays* views;
  ColumnCourse* courses;

  __device__ void operator()(int64_t column, int64_t /*row*/, int64_t view, int64_t offset) const {
    const VoxelRay ray = voxel_ray(views[view], frame, column, 0);
    const int along = main_axis(ray.span), other = 2 - along;
    const double slope = ray.span[other] / ray.span[along], per_plane = 1 / ray.span[along];
    const auto narrow = [](double value) { return static_cast<float>(value); };
    courses[offset] = {narrow(ray.start[other] - slope * ray.start[along]),
                       narrow(along == 0 ? slope : -1),
                       narrow(along == 0 ? -1 : slope),
                       narrow(-ray.start[along] * per_plane),
                       narrow(along == 0 ? per_plane : 0),
                       narrow(along == 0 ? 0 : per_plane)};
  }
};

struct ScaleByStep {
  VoxelFrame frame;
  const ViewRays* views;
  float* pixels;

  __device__ void operator()(int64_t column, int64_t row, int64_t view, int64_t offset) const {
    const VoxelRay ray = voxel_ray(views[view], frame, column, row);
    pixels[offset] *= static_cast<float>(ray.length / std::fabs(ray.span[main_axis(ray.span)]));
  }
};

inline constexpr int gathered_run = 16, gather_width = 32, gather_depth = 4;

/// The transpose for upright views. A thread sums a run of voxels along y, which meet the same few columns of a view.
__global__ void __launch_bounds__(gather_width* gather_depth)
    gather_upright(VoxelFrame frame, const UprightView* __restrict__ views, int view_count,
                   const ColumnCourse* __restrict__ courses, const float* __restrict__ pixels, int columns, int rows,
                   bool adds, float* __restrict__ voxels) {
  const int64_t x = int64_t{blockIdx.x} * gather_width + threadIdx.x,
                z = int64_t{blockIdx.y} * gather_depth + threadIdx.y;
  const int64_t first_y = int64_t{blockIdx.z} * gathered_run;
  if (x >= frame.size[0] || z >= frame.size[2]) return;
  const auto at_x = static_cast<float>(x), at_z = static_cast<float>(z);
  float sums[gathered_run] = {};
  for (int n = 0; n < view_count; ++n, courses += columns, pixels += int64_t{columns} * rows) {
    const UprightView view = views[n];
    // A ray counts only if it passes between two of the voxel's four neighbours in the slice.
    float lowest = INFINITY, highest = -INFINITY;
#pragma unroll
    for (int side = 0; side < 4; ++side) {
      const float to_x = at_x + (side == 0) - (side == 1) - view.source_x,
                  to_z = at_z + (side == 2) - (side == 3) - view.source_z;
      const float column =
          __fdividef(view.first_z * to_x - view.first_x * to_z, view.across_x * to_z - view.across_z * to_x);
      lowest = fminf(lowest, column);
      highest = fmaxf(highest, column);
    }
    constexpr float slack_columns = 0.01F;  // It covers the rounding of the fast division.
    const int last_column = __float2int_rd(fminf(highest + slack_columns, columns - 1.0F));
    for (int column = __float2int_ru(fmaxf(lowest - slack_columns, 0)); column <= last_column; ++column) {
      const ColumnCourse course = courses[column];
      const float weight = 1 - fabsf(course.miss + course.miss_x * at_x + course.miss_z * at_z);
      const float share = course.share + course.share_x * at_x + course.share_z * at_z;
      if (weight <= 0) continue;
      const float pitch = share * view.rise, per_slice = 1 / pitch, reach = fabsf(per_slice),
                  fall = weight * fabsf(pitch);
      const float first_row = (static_cast<float>(first_y) - view.source_y - share * view.first_y) * per_slice;
      const int passes = __float2int_ru(2 * reach);
#pragma unroll
      for (int k = 0; k < gathered_run; ++k) {
        // One floor serves all of a voxel's rows. Rounded apart, they could skip one.
        int row = 0;
        const float below = -reach - SumRay::fraction_of(first_row - reach + k * per_slice, row);
        const auto add = [&](int pass) {
          const float tent = weight - fall * fabsf(below + pass);
          const auto own = static_cast<unsigned>(row + pass), at = own * columns + column;
          if (tent > 0 && own < static_cast<unsigned>(rows)) sums[k] += tent * pixels[at];
        };
        add(1);
        add(2);
        add(3);
#pragma unroll 1
        for (int pass = 4; pass <= passes; ++pass) add(pass);
      }
    }
  }
#pragma unroll
  for (int k = 0; k < gathered_run; ++k) {
    if (first_y + k >= frame.size[1]) break;
    float& voxel = voxels[(z * frame.size[1] + first_y + k) * frame.size[0] + x];
    voxel = (adds ? voxel : 0) + sums[k];
  }
}

/// Other views are spread ray by ray. Sums of integers are the same in any order, which sums of floats are not.
using FixedSum = unsigned long long;

struct SpreadRay {
  VoxelFrame frame;
  const ViewRays* views;
  const float* pixels;
  double unit;
  FixedSum* sums;

  __device__ void operator()(int64_t column, int64_t row, int64_t view, int64_t offset) const {
    const auto value = static_cast<float>(pixels[offset] / unit);
    if (value == 0) return;
    walk_ray(voxel_ray(views[view], frame, column, row), frame, 0, frame.size[1], [&](int64_t voxel, float weight) {
      atomicAdd(sums + voxel, static_cast<FixedSum>(__float2ll_rn(weight * value)));
    });
  }
};

struct TakeSum {
  const FixedSum* sums;
  double unit;
  bool adds;
  float* voxels;

  __device__ void operator()(int64_t /*x*/, int64_t /*y*/, int64_t /*z*/, int64_t offset) const {
    voxels[offset] = (adds ? voxels[offset] : 0) +
                     static_cast<float>(unit * static_cast<double>(static_cast<long long>(sums[offset])));
  }
};

}  // namespace twinvox::cuda
