#pragma once

#include "core/parallel.h"
#include "cpu/ct/fan_projector.h"

namespace twinvox::cpu {

inline constexpr int64_t widest_vector = 16;

/// Arrays of one length with zeros between them, so that a vector which reaches past an end tests no bounds.
class SpacedArrays {
 public:
  static constexpr int64_t margin = 5 * widest_vector;

  SpacedArrays(int64_t count, int64_t length)
      : stride_(round_up(length, widest_vector) + margin), memory_(count * stride_ + margin + widest_vector) {
    first_ = memory_.data() + margin + -reinterpret_cast<uintptr_t>(memory_.data()) / sizeof(float) % widest_vector;
  }
  float* operator[](int64_t index) const { return first_ + index * stride_; }

 private:
  int64_t stride_;
  std::vector<float> memory_;
  float* first_;  // On a whole vector.
};

/// Some slices of a volume as lines along y, with a frame of lines around them in x and z.
class Lines {
 public:
  /// The lines hold the voxels, or zeros if there are none.
  Lines(const VoxelFrame& frame, Range slices, const float* voxels, KeptPages& scratch)
      : size_{frame.size[0], slices.size(), frame.size[2]},
        first_slice_(slices.begin),
        all_slices_(frame.size[1]),
        length_(round_up(size_[1], widest_vector) | widest_vector),
        values_(scratch.floats((size_[0] + 2) * (size_[2] + 2) * length_ + 2 * overhang) + overhang) {
    std::fill_n(values_ - overhang, overhang, 0.0F);
    std::fill_n(at(-1, size_[2] + 1), overhang, 0.0F);
    parallel_for(size_[2] + 2, [&](int64_t framed_z) {
      const int64_t z = framed_z - 1;
      std::fill(at(-1, z), at(-1, z + 1), 0.0F);
      if (voxels != nullptr && z >= 0 && z < size_[2])
        each_at(z, [&](float& value, int64_t from) { value = voxels[from]; });
    });
  }

  void add_into(float* voxels) const {
    parallel_for(size_[2], [&](int64_t z) { each_at(z, [&](float value, int64_t to) { voxels[to] += value; }); });
  }

  /// The two lines between which an upright fan's rays cross a plane.
  struct Between {
    float *near, *far;
    float towards_far;
  };
  Between between(const ColumnFan& fan, int64_t plane) const {
    const double across = fan.across(plane), last = static_cast<double>(size_[2 - fan.along] - 1);
    const auto line = static_cast<int64_t>(std::clamp(across, -1.0, last) + 1) - 1;
    const auto towards_far = static_cast<float>(across - static_cast<double>(line));
    return {on(fan, plane, line), on(fan, plane, line + 1), towards_far};
  }

  int64_t height() const { return size_[1]; }

 private:
  /// So far past its ends a line may be read, though what lies there belongs to others.
  static constexpr int64_t overhang = 4 * widest_vector;

  float* at(int64_t x, int64_t z) const { return values_ + ((z + 1) * (size_[0] + 2) + x + 1) * length_; }
  float* on(const ColumnFan& fan, int64_t plane, int64_t line) const {
    return fan.along == 0 ? at(plane, line) : at(line, plane);
  }

  /// Calls `visit(value, offset in the volume)` for the voxels at one z, in tiles that stay in the cache.
  template <typename Visit>
  void each_at(int64_t z, Visit visit) const {
    constexpr int64_t tile = 32;
    const int64_t length = length_;
    for (int64_t left = 0; left < size_[0]; left += tile) {
      const int64_t width = std::min(tile, size_[0] - left);
      float* const lines = at(left, z);
      for (int64_t y = 0; y < size_[1]; ++y) {
        const int64_t first = (z * all_slices_ + first_slice_ + y) * size_[0] + left;
        for (int64_t x = 0; x < width; ++x) visit(lines[x * length + y], first + x);
      }
    }
  }

  Size3 size_;
  int64_t first_slice_, all_slices_;
  int64_t length_;  // An odd number of vectors, which keeps lines from sharing cache sets.
  float* values_;
};

}  // namespace twinvox::cpu
