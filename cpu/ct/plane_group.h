#pragma once

#include "core/range.h"
#include "maths/joseph.h"
#include "maths/loop_hints.h"

namespace twinvox::cpu {

/// Some planes of a volume across the axis `along`, and on them some lines that run along the axis a. Its functions are
/// inlined, so that they take the caller's instruction set.
struct PlaneGroup {
  static constexpr int64_t most_planes = 8;
  static constexpr int64_t most_area = 1 << 22;  ///< Of a plane, in voxels, so that offsets within it take 32 bits.
  static constexpr int64_t band_lines = 16;      ///< So many, interleaved, stay in the cache.

  PlaneGroup(const VoxelFrame& frame, int along, int a)
      : planes{0, frame.size[along]},
        lines{0, frame.size[3 - along - a]},
        width(frame.size[a]),
        middle_plane(planes.end / 2),
        middle_line(lines.end / 2) {
    const int64_t strides[3] = {1, frame.size[0], frame.size[0] * frame.size[1]};
    plane_stride = strides[along], line_stride = strides[3 - along - a], stride = strides[a];
  }

  /// Where a line of the group's first plane starts in the volume.
  int64_t offset(int64_t line) const { return planes.begin * plane_stride + line * line_stride; }

  /// Copies some lines so that the planes are the fastest axis. Zeros make them up to most_planes.
  [[gnu::always_inline]] void interleave(const float* voxels, Range band, float* to) const {
    if (planes.size() < most_planes) std::fill_n(to, band.size() * width * most_planes, 0.0F);
    each_pair(to, voxels, band, [](float& copied, float voxel) __attribute__((always_inline)) { copied = voxel; });
  }
  /// The transpose of that.
  [[gnu::always_inline]] void add_interleaved(const float* from, Range band, float* voxels) const {
    each_pair(from, voxels, band, [](float copied, float& voxel) __attribute__((always_inline)) { voxel += copied; });
  }

  Range planes, lines;
  int64_t width;
  int64_t middle_plane, middle_line;  ///< Of the whole volume.
  int64_t plane_stride, line_stride, stride;
  float* copy = nullptr;  ///< In a kernel's own layout.

 private:
  template <typename Copied, typename Voxel, typename Visit>
  [[gnu::always_inline]] void each_pair(Copied* copied, Voxel* voxels, Range band, const Visit& visit) const {
    voxels += offset(band.begin);
    if (plane_stride == 1 && planes.size() == most_planes) {
      // Each vector is a cache miss, so many must be under way at once.
      for (int64_t i = 0; i < width; ++i) {
        for (int64_t j = 0; j < band.size(); ++j) {
          TWINVOX_INDEPENDENT
          TWINVOX_KEEP_LOOP
          for (int64_t k = 0; k < most_planes; ++k)
            visit(copied[(j * width + i) * most_planes + k], voxels[j * line_stride + i * stride + k]);
        }
      }
      return;
    }
    for (int64_t j = 0; j < band.size(); ++j, copied += width * most_planes, voxels += line_stride) {
      if (stride == 1 && planes.size() == most_planes) {
        TWINVOX_INDEPENDENT
        for (int64_t i = 0; i < width; ++i) {
          TWINVOX_UNROLL
          for (int64_t k = 0; k < most_planes; ++k) visit(copied[i * most_planes + k], voxels[k * plane_stride + i]);
        }
        continue;
      }
      for (int64_t i = 0; i < width; ++i) {
        for (int64_t k = 0; k < planes.size(); ++k)
          visit(copied[i * most_planes + k], voxels[k * plane_stride + i * stride]);
      }
    }
  }
};

}  // namespace twinvox::cpu
