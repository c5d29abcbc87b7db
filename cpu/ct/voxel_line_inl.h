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

/// What a view adds to one voxel, given the pixel map's u, v and w there.
template <typename Pixel>
float backprojected(const Vec3& at, int columns, int rows, const Pixel& pixel) {
  const double u = at.x / at.z, v = at.y / at.z;
  if (!(at.z > min_depth && u > -1 && u < columns && v > -1 && v < rows)) return 0;
  const double column = std::floor(u), row = std::floor(v);
  const float value = interpolate(static_cast<int>(column), static_cast<int>(row), static_cast<float>(u - column),
                                  static_cast<float>(v - row), columns, rows, pixel);
  return static_cast<float>(value / (at.z * at.z));
}

/// For lines that reach the plane of the source, where nothing can be assumed.
inline void add_voxel_by_voxel(const Image& image, const Line& line) {
  for (int slice = 0; slice < line.slices; ++slice) {
    line.sums[slice] += backprojected(line.start + slice * line.step, image.columns, image.rows,
                                      [&](int column, int row) { return image.column(column)[row]; });
  }
}

}  // namespace twinvox::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
