// A line of voxels along the rotation axis, and the view that is added to it.
#if defined(TWINVOX_CPU_VOXEL_LINE_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef TWINVOX_CPU_VOXEL_LINE_INL_H
#undef TWINVOX_CPU_VOXEL_LINE_INL_H
#else
#define TWINVOX_CPU_VOXEL_LINE_INL_H
#endif

#include "core/range.h"
#include "cpu/ct/row_lookup_inl.h"
#include "maths/backprojection.h"

HWY_BEFORE_NAMESPACE();
namespace twinvox::cpu::HWY_NAMESPACE {

constexpr int tile_slices = 256;

struct Image {
  const float* pixels;
  int64_t pitch;
  int columns, rows;

  const float* column(int64_t index) const { return pixels + index * pitch; }
};

/// The pixel map's u, v and w at slice 0, and their change per slice.
struct Line {
  Vec3 start, step;
  int slices;  ///< A whole number of vectors.
  float* sums;
};

HWY_INLINE void add_to(float* sums, Floats values) { hn::Store(hn::Add(hn::Load(floats, sums), values), floats, sums); }

/// For lines that reach the plane of the source, where nothing can be assumed.
inline void add_voxel_by_voxel(const Image& image, const Line& line) {
  for (int slice = 0; slice < line.slices; ++slice) {
    const Vec3 at = line.start + slice * line.step;
    const double u = at.x / at.z, v = at.y / at.z;
    if (!(at.z > min_depth && u > -1 && u < image.columns && v > -1 && v < image.rows)) continue;
    const double column = std::floor(u), row = std::floor(v);
    const float value = interpolate(static_cast<int>(column), static_cast<int>(row), static_cast<float>(u - column),
                                    static_cast<float>(v - row), image.columns, image.rows,
                                    [&](int c, int r) { return image.column(c)[r]; });
    line.sums[slice] += static_cast<float>(value / (at.z * at.z));
  }
}

}  // namespace twinvox::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
