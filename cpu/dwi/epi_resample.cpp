#include "cpu/dwi/series_kernels.h"

#include <algorithm>
#include <atomic>
#include <cstring>
#include <limits>

#include "core/parallel.h"
#include "maths/epi_column.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/dwi/epi_resample.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace twinvox::cpu::HWY_NAMESPACE {

// Four lanes on every target, which Highway's scalar fallback does not offer.
using Four = float __attribute__((vector_size(16)));

HWY_INLINE Four load_four(const float* from) {
  Four values;
  std::memcpy(&values, from, sizeof values);
  return values;
}

/// Loops run on to a multiple of the widest vector, so that they need no scalar end.
HWY_INLINE int in_whole_vectors(int count) {
  constexpr int lanes = 16;
  return (count + lanes - 1) / lanes * lanes;
}

/// Part of a row. Its geometry is worked out across voxels, in loops that vectorise; each sample then takes its four
/// neighbours along x in one load, which is faster than gathering.
class Run {
 public:
  static constexpr int capacity = 64;

  explicit Run(const Resampling& resampling)
      : coefficients_(resampling.coefficients),
        basis_(resampling.correction.interpolator.basis),
        stored_(padded(resampling.series.grid.size)) {}

  HWY_INLINE void set(int i, Float3 index, float scale) {
    const SplineCell cell = spline_cell(index);
    corner_[i] = (cell.corner.z * stored_.y + cell.corner.y) * stored_.x + cell.corner.x;
    x_[i] = cell.fraction.x;
    y_[i] = cell.fraction.y;
    z_[i] = cell.fraction.z;
    scale_[i] = scale;
  }

  /// As sample_spline(), scaled.
  HWY_INLINE float sample(int i) const {
    const Four wy = weights(y_[i]), wz = weights(z_[i]);
    const int64_t row = stride_of(1, stored_), slice = stride_of(2, stored_);
    Four sum = {};
    TWINVOX_UNROLL
    for (int z = 0; z < 4; ++z) {
      const float* at = coefficients_ + corner_[i] + z * slice;
      sum += wz[z] * (wy[0] * load_four(at) + wy[1] * load_four(at + row) + wy[2] * load_four(at + 2 * row) +
                      wy[3] * load_four(at + 3 * row));
    }
    sum *= weights(x_[i]);
    return scale_[i] * ((sum[0] + sum[2]) + (sum[1] + sum[3]));
  }

  /// As sample_in_slice(), scaled, for an index whose z is that slice.
  HWY_INLINE float sample_in_slice(int i) const {
    const Four wy = weights(y_[i]);
    const int64_t row = stride_of(1, stored_);
    const float* at = coefficients_ + corner_[i] + stride_of(2, stored_);
    const Four sum = weights(x_[i]) * (wy[0] * load_four(at) + wy[1] * load_four(at + row) +
                                       wy[2] * load_four(at + 2 * row) + wy[3] * load_four(at + 3 * row));
    return scale_[i] * ((sum[0] + sum[2]) + (sum[1] + sum[3]));
  }

 private:
  HWY_INLINE Four weights(float t) const {
    const auto& terms = basis_.terms;
    return ((load_four(terms[3]) * t + load_four(terms[2])) * t + load_four(terms[1])) * t + load_four(terms[0]);
  }

  const float* coefficients_;
  SplineBasis basis_;
  Int3 stored_;
  int corner_[capacity];  // Fits, as max_volume_voxels sees to.
  float x_[capacity], y_[capacity], z_[capacity], scale_[capacity];
};

void correct_rows(const Resampling& resampling, int z, float* corrected, std::uint8_t* missed) {
  const CentredGrid grid = resampling.series.grid;
  const EpiWarp warp = resampling.warp_at(z);
  const Susceptibility susceptibility = resampling.field();
  const bool periodic = resampling.correction.periodic, wrapped_is_missed = resampling.correction.wrapped_is_missed;
  const int reach = resampling.correction.reach;
  Run run(resampling);
  float hz[Run::capacity] = {}, slopes[Run::capacity] = {};
  int misses[Run::capacity];
  for (int y = 0; y < grid.size.y; ++y) {
    const int64_t row = offset_of({0, y, z}, grid.size);
    const std::uint8_t* distance = &resampling.series.mask_distance[row];
    std::fill_n(corrected + row, grid.size.x, 0.0F);
    int begin = 0, end = grid.size.x;
    while (begin < end && distance[begin] > reach) ++begin;
    while (begin < end && distance[end - 1] > reach) --end;
    for (int first = begin; first < end; first += Run::capacity) {
      const int count = std::min(Run::capacity, end - first);
      for (int i = 0; i < (susceptibility.hz == nullptr ? 0 : count); ++i) {
        const Sloped field = susceptibility.at(warp, grid, {first + i, y, z});
        hz[i] = field.value;
        slopes[i] = field.slope;
      }
      for (int i = 0; i < in_whole_vectors(count); ++i) {
        const Recorded recorded = recorded_at(warp, grid, {first + i, y, z}, {hz[i], slopes[i]});
        run.set(i, folded(recorded.index, warp, grid, periodic), recorded.jacobian);
        misses[i] = static_cast<int>(is_missed(recorded.index, warp, grid, wrapped_is_missed));
      }
      for (int i = 0; i < count; ++i) {
        if (distance[first + i] > reach) continue;
        corrected[row + first + i] = run.sample(i);
        if (misses[i] != 0) std::atomic_ref(missed[row + first + i]).store(1, std::memory_order_relaxed);
      }
    }
  }
}

void render_rows(const Resampling& resampling, const float* shifts, int z, float* rendered, std::uint8_t* compared) {
  const CentredGrid grid = resampling.series.grid;
  const EpiWarp warp = resampling.warp_at(z);
  const std::uint8_t* distance = resampling.series.mask_distance.data();
  Run run(resampling);
  float shift[Run::capacity] = {}, density[Run::capacity] = {};
  int nearest[Run::capacity], comparable[Run::capacity];
  for (int y = 0; y < grid.size.y; ++y) {
    for (int first = 0; first < grid.size.x; first += Run::capacity) {
      const int count = std::min(Run::capacity, grid.size.x - first);
      const int64_t start = offset_of({first, y, z}, grid.size);
      std::copy_n(shifts + start, count, shift);
      for (int i = 0; i < count; ++i) density[i] = density_at(warp, grid, shifts, {first + i, y, z});
      for (int i = 0; i < in_whole_vectors(count); ++i) {
        const Float3 index = grid.index(warp.to_reference(source_of(warp, grid, {first + i, y, z}, shift[i])));
        const Int3 voxel = grid.nearest(index);
        run.set(i, grid.confined(index), density[i]);
        nearest[i] = (voxel.z * grid.size.y + voxel.y) * grid.size.x + voxel.x;
        comparable[i] = static_cast<int>(is_comparable(grid, index, density[i]));
      }
      for (int i = 0; i < count; ++i) {
        const int steps = distance[nearest[i]];
        rendered[start + i] = steps <= rendered_reach ? run.sample(i) : std::numeric_limits<float>::quiet_NaN();
        compared[start + i] = steps <= compared_reach ? comparable[i] : 0;
      }
    }
  }
}

void render_rows_across(const Resampling& resampling, const float* shifts, const std::uint8_t* compared, int z,
                        float* across) {
  const CentredGrid grid = resampling.series.grid;
  const EpiWarp warp = resampling.warp_at(z);
  Run run(resampling);
  for (Int3 voxel{0, 0, z}; voxel.y < grid.size.y; ++voxel.y) {
    for (voxel.x = 0; voxel.x < grid.size.x; ++voxel.x) {
      const int64_t at = offset_of(voxel, grid.size);
      if (compared[at] == 0) continue;
      const Float3 index = grid.index(warp.to_reference(source_of(warp, grid, voxel, shifts[at])));
      const Float3 step = half_slice_step(warp, grid, shifts, voxel);
      const float scale = density_at(warp, grid, shifts, voxel) / grid.spacing.z;
      run.set(0, grid.confined(index + step), scale);
      run.set(1, grid.confined(index - step), scale);
      across[at] = run.sample(0) - run.sample(1);
    }
  }
}

/// What one slice recorded of the columns of a row, from `first` on.
void sample_crossings(const Resampling& resampling, Int3 first, int count, int slice, float* samples) {
  const CentredGrid grid = resampling.series.grid;
  const EpiWarp warp = resampling.warp_at(slice);
  const Susceptibility field = resampling.field();
  const bool periodic = resampling.correction.periodic;
  Run run(resampling);
  float crossings[Run::capacity] = {}, hz[Run::capacity] = {}, slopes[Run::capacity] = {};
  for (int i = 0; i < count; ++i) crossings[i] = ColumnLine(warp, grid, {first.x + i, first.y, 0}).crossing(slice);
  for (int i = 0; i < (field.hz == nullptr ? 0 : count); ++i) {
    const Sloped here = field_in_column(field, warp, grid, {first.x + i, first.y, 0}, crossings[i]);
    hz[i] = here.value;
    slopes[i] = here.slope;
  }
  for (int i = 0; i < in_whole_vectors(count); ++i) {
    const Recorded recorded =
        recorded_in_column(warp, grid, {first.x + i, first.y, 0}, crossings[i], {hz[i], slopes[i]});
    const Float3 index = folded(recorded.index, warp, grid, periodic);
    run.set(i, {index.x, index.y, static_cast<float>(slice)}, recorded.jacobian);
  }
  for (int i = 0; i < count; ++i) samples[i] = run.sample_in_slice(i);
}

/// By the volume's mean pose.
void mark_missed(const Resampling& resampling, Int3 first, int count, std::uint8_t* missed) {
  const CentredGrid grid = resampling.series.grid;
  const EpiWarp warp = resampling.correction.warps[resampling.volume];
  const Susceptibility field = resampling.field();
  const bool wrapped_is_missed = resampling.correction.wrapped_is_missed;
  float hz[Run::capacity] = {};
  int misses[Run::capacity];
  for (int i = 0; i < (field.hz == nullptr ? 0 : count); ++i)
    hz[i] = field.at(warp, grid, {first.x + i, first.y, first.z}).value;
  for (int i = 0; i < in_whole_vectors(count); ++i) {
    const Recorded recorded = recorded_at(warp, grid, {first.x + i, first.y, first.z}, {hz[i], 0});
    misses[i] = static_cast<int>(is_missed(recorded.index, warp, grid, wrapped_is_missed));
  }
  for (int64_t i = 0, at = offset_of(first, grid.size); i < count; ++i, ++at) {
    if (misses[i] == 0 || resampling.series.mask_distance[at] > resampling.correction.reach) continue;
    std::atomic_ref(missed[at]).store(1, std::memory_order_relaxed);
  }
}

void correct_row_of_columns(const Resampling& resampling, int y, float* corrected, std::uint8_t* missed) {
  const Correction& correction = resampling.correction;
  const SlicedVolume volume{resampling.series.grid,        &correction.warps[resampling.volume],
                            &resampling.warp_at(0),        resampling.series.mask_distance.data(),
                            correction.interpolator.basis, correction.reach,
                            correction.is_guided};
  const Int3 size = volume.grid.size;
  std::vector<float> scratch(int64_t{column_scratch} * size.z);
  std::vector<std::array<float, Run::capacity>> samples(size.z);
  for (int first = 0; first < size.x; first += Run::capacity) {
    const int count = std::min(Run::capacity, size.x - first);
    for (int z = 0; z < size.z; ++z) {
      sample_crossings(resampling, {first, y, 0}, count, z, samples[z].data());
      mark_missed(resampling, {first, y, z}, count, missed);
    }
    for (int i = 0; i < count; ++i) {
      correct_column(volume, {first + i, y, 0}, scratch.data(), 1, corrected,
                     [&](int slice, float) { return samples[slice][i]; });
    }
  }
}

/// The lines that start in one row of the face across the phase-encoding axis.
void invert_row(const Resampling& resampling, int across, int row, float* shifts) {
  const CentredGrid grid = resampling.series.grid;
  const EpiWarp warp = resampling.warp_at(across == 2 ? row : 0);
  const Susceptibility field = resampling.field();
  const int within = 3 - across - warp.axis;
  for (int line = 0; line < grid.size[within]; ++line) {
    invert_line(warp, grid, field, Int3{}.with(across, row).with(within, line), shifts);
  }
}

}  // namespace twinvox::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace twinvox::cpu {

HWY_EXPORT(correct_rows);
HWY_EXPORT(render_rows);
HWY_EXPORT(render_rows_across);
HWY_EXPORT(correct_row_of_columns);
HWY_EXPORT(invert_row);

void correct_slice(const Resampling& resampling, int z, float* corrected, std::uint8_t* missed) {
  HWY_DYNAMIC_DISPATCH(correct_rows)(resampling, z, corrected, missed);
}

void render_slice(const Resampling& resampling, const float* shifts, int z, float* rendered, std::uint8_t* compared) {
  HWY_DYNAMIC_DISPATCH(render_rows)(resampling, shifts, z, rendered, compared);
}

void render_across(const Resampling& resampling, const float* shifts, const std::uint8_t* compared, int z,
                   float* across) {
  HWY_DYNAMIC_DISPATCH(render_rows_across)(resampling, shifts, compared, z, across);
}

void correct_columns(const Resampling& resampling, float* corrected, std::uint8_t* missed) {
  parallel_for(resampling.series.grid.size.y, [&](int64_t y) {
    HWY_DYNAMIC_DISPATCH(correct_row_of_columns)(resampling, static_cast<int>(y), corrected, missed);
  });
}

void invert_lines(const Resampling& resampling, float* shifts) {
  const int across = resampling.warp_at(0).axis == 2 ? 1 : 2;
  parallel_for(resampling.series.grid.size[across], [&](int64_t row) {
    HWY_DYNAMIC_DISPATCH(invert_row)(resampling, across, static_cast<int>(row), shifts);
  });
}

}  // namespace twinvox::cpu
#endif
