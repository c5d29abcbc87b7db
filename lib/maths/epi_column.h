#pragma once

#include "maths/epi_warp.h"

// Takes a volume whose slices each have their own pose to the reference. A column of the reference, along z, crosses
// the slices at uneven places. Each slice is sampled at its crossing, and a spline is fitted to those samples. Its
// knots are where the slices would lie at the volume's mean pose, so that the fit interpolates if the head kept still.
// The movement is that of Andersson and others (2017).

namespace twinvox {

/// Floats of scratch for each voxel of a column: four diagonals, the right-hand side and the guide.
inline constexpr int column_scratch = 6;

/// Normal equations for the coefficients of one column's spline, which is mirrored at its ends.
class ColumnFit {
 public:
  TWINVOX_HOST_DEVICE ColumnFit(float* scratch, std::int64_t stride, int knots, const SplineBasis& basis)
      : scratch_(scratch), stride_(stride), knots_(knots), basis_(basis) {
    for (std::int64_t k = 0; k < std::int64_t{knots} * column_scratch; ++k) scratch[k * stride] = 0;
  }

  /// A sample beyond the outermost knots fades out.
  TWINVOX_HOST_DEVICE void add_sample(float at, float value) const {
    const float beyond = std::fabs(at - 0.5F * (knots_ - 1)) - 0.5F * knots_;
    const float weight = clamped(1 - 4 * beyond, 0.0F, 1.0F);
    const Window window = window_at(at);
    add<4>(window.first, window.weights, value, weight);
  }

  /// The coefficient that the spline should resemble where samples are lacking.
  TWINVOX_HOST_DEVICE float& guide(int knot) const { return cell(knot, 5); }

  /// Penalises the first and second differences of the departure from the guide.
  TWINVOX_HOST_DEVICE void stiffen(float weight) const {
    const float slope[] = {-1, 1}, bend[] = {1, -2, 1};
    for (int k = 0; k + 1 < knots_; ++k) {
      add<2>(k, slope, guide(k + 1) - guide(k), weight);
      if (k + 2 < knots_) add<3>(k, bend, guide(k) - 2 * guide(k + 1) + guide(k + 2), weight);
    }
  }

  /// By Gaussian elimination within the band.
  TWINVOX_HOST_DEVICE void solve() const {
    for (int k = 0; k < knots_; ++k) {
      constexpr float least_pivot = 1e-6F, most_pivot = 1e6F;  // They keep a degenerate column finite.
      const float inverse = cell(k, 0) = 1 / clamped(cell(k, 0), least_pivot, most_pivot);
      const float band[] = {0, cell(k, 1), cell(k, 2), cell(k, 3)}, value = right(k);
      TWINVOX_UNROLL
      for (int i = 1; i < 4; ++i) {
        if (k + i >= knots_) continue;
        const float factor = band[i] * inverse;
        TWINVOX_UNROLL
        for (int j = i; j < 4; ++j) cell(k + i, j - i) -= factor * band[j];
        right(k + i) -= factor * value;
      }
    }
    float next = 0, second = 0, third = 0;
    for (int k = knots_ - 1; k >= 0; --k) {
      right(k) = cell(k, 0) * (right(k) - cell(k, 3) * third - cell(k, 2) * second - cell(k, 1) * next);
      third = second;
      second = next;
      next = right(k);
    }
  }

  /// After solve().
  TWINVOX_HOST_DEVICE float operator()(float at) const {
    const Window window = window_at(at);
    float sum = 0;
    TWINVOX_UNROLL
    for (int i = 0; i < 4; ++i) sum += window.weights[i] * right(window.first + i);
    return sum;
  }

 private:
  struct Window {
    int first = 0;
    float weights[4] = {};
  };

  TWINVOX_HOST_DEVICE float& cell(int knot, int place) const {
    return scratch_[(knot * std::int64_t{column_scratch} + place) * stride_];
  }
  TWINVOX_HOST_DEVICE float& right(int knot) const { return cell(knot, 4); }

  TWINVOX_HOST_DEVICE Window window_at(float at) const {
    const float confined = clamped(at, -0.5F, knots_ - 0.5F);
    const int first = static_cast<int>(confined + 1) - 2;
    const float fraction = confined - (first + 1);
    Window window{clamped(first, 0, knots_ - 4)};
    if (window.first == first) {
      TWINVOX_UNROLL
      for (int i = 0; i < 4; ++i) window.weights[i] = basis_.weight(i, fraction);
      return window;
    }
    for (int i = 0; i < 4; ++i) {
      const int place = extended_index(first + i, knots_, false) - window.first;
      TWINVOX_UNROLL
      for (int j = 0; j < 4; ++j) window.weights[j] += j == place ? basis_.weight(i, fraction) : 0;
    }
    return window;
  }

  template <int count>
  TWINVOX_HOST_DEVICE void add(int first, const float* factors, float target, float weight) const {
    TWINVOX_UNROLL
    for (int i = 0; i < count; ++i) {
      TWINVOX_UNROLL
      for (int j = i; j < count; ++j) cell(first + i, j - i) += weight * factors[i] * factors[j];
      right(first + i) += weight * factors[i] * target;
    }
  }

  float* scratch_;
  std::int64_t stride_;
  int knots_;
  SplineBasis basis_;
};

/// The acquired slice index, as a function of the reference's along one column.
struct ColumnLine {
  TWINVOX_HOST_DEVICE ColumnLine(const EpiWarp& warp, const CentredGrid& grid, Int3 foot)
      : start((dot(warp.rotation[2], grid.position(foot)) + warp.translation.z) * (1 / grid.spacing.z) +
              grid.centre().z),
        slope(std::copysign(clamped(std::fabs(warp.rotation[2].z), 0.1F, 1.0F), warp.rotation[2].z)) {}

  TWINVOX_HOST_DEVICE float slice_at(float z) const { return start + slope * z; }
  TWINVOX_HOST_DEVICE float crossing(int slice) const { return (slice - start) / slope; }

  float start, slope;
};

/// The field at `z` in the column above `foot`, by a cubic through the values and slopes of the two nearest voxels.
TWINVOX_HOST_DEVICE Sloped field_in_column(Susceptibility field, const EpiWarp& warp, const CentredGrid& grid,
                                           Int3 foot, float z) {
  if (field.hz == nullptr) return {};
  const float confined = clamped(z, 0.0F, grid.size.z - 1.0F);
  const Int3 below = foot.with(2, clamped(static_cast<int>(confined), 0, grid.size.z - 2));
  const Sloped low = field.at(warp, grid, below), high = field.at(warp, grid, below.with(2, below.z + 1));
  const float* rise = field.hz + 3 * grid.voxels() + offset_of(below, grid.size);
  const float t = confined - below.z, sag = 0.5F * grid.spacing.z * (rise[0] - rise[grid.slice_voxels()]);
  return {low.value + t * (high.value - low.value + (1 - t) * sag), low.slope + t * (high.slope - low.slope)};
}

/// Where the point at `z` in the column above `foot` was recorded.
TWINVOX_HOST_DEVICE Recorded recorded_in_column(const EpiWarp& warp, const CentredGrid& grid, Int3 foot, float z,
                                                Sloped field) {
  return recorded_from(warp, grid, grid.position(foot) + Float3{0, 0, z * grid.spacing.z}, field);
}

/// As sample_spline(), in one slice of coefficients that were not filtered across slices.
TWINVOX_HOST_DEVICE float sample_in_slice(const float* coefficients, Int3 size, const SplineBasis& basis, Float3 index,
                                          int slice) {
  const SplineCell cell = spline_cell(index);
  const Int3 stored = padded(size);
  const float* row = coefficients + offset_of(cell.corner.with(2, slice + spline_padding), stored);
  float sum = 0;
  for (int y = 0; y < 4; ++y, row += stored.x) {
    float line = 0;
    for (int x = 0; x < 4; ++x) line += basis.weight(x, cell.fraction.x) * row[x];
    sum += basis.weight(y, cell.fraction.y) * line;
  }
  return sum;
}

/// About the spline coefficient of a column of samples at `z`: a short prefilter, between linear blends.
TWINVOX_HOST_DEVICE float rough_coefficient(const float* column, const CentredGrid& grid, float z) {
  const float confined = clamped(z, 0.0F, grid.size.z - 1.0F);
  const int below = static_cast<int>(confined);
  const auto at = [&](int k) { return column[extended_index(k, grid.size.z, false) * grid.slice_voxels()]; };
  constexpr float middle_tap = 1.6F, side_tap = -0.3F;  // They sum to one, so a constant stays.
  const auto filtered = [&](int k) { return middle_tap * at(k) + side_tap * (at(k - 1) + at(k + 1)); };
  return filtered(below) + (confined - below) * (filtered(below + 1) - filtered(below));
}

/// What correct_column() needs to know of a volume.
struct SlicedVolume {
  CentredGrid grid;
  const EpiWarp* mean;
  const EpiWarp* slices;
  const std::uint8_t* mask_distance;
  SplineBasis basis;
  int reach;
  bool is_guided;
};

/// Corrects the column above `foot`, whose z is 0. If the volume is guided, `corrected` holds its prediction at first.
/// `sample(slice, z)` gives what a slice recorded of the column, which crosses it at z.
template <typename Sample>
TWINVOX_HOST_DEVICE void correct_column(const SlicedVolume& volume, Int3 foot, float* scratch, std::int64_t stride,
                                        float* corrected, Sample sample) {
  constexpr float least_stiffness = 1e-7F, most_stiffness = 2e-3F, usual_unevenness = 0.2F;
  constexpr int margin = 4;  // Over so many voxels a spline forgets a sample.
  const CentredGrid& grid = volume.grid;
  const int count = grid.size.z;
  const std::int64_t first = offset_of(foot, grid.size), pitch = grid.slice_voxels();
  const auto is_within = [&](int z, int reach) { return volume.mask_distance[first + z * pitch] <= reach; };
  int lowest = 0;
  while (lowest < count && !is_within(lowest, volume.reach)) corrected[first + lowest++ * pitch] = 0;
  if (lowest == count) return;

  const ColumnFit fit(scratch, stride, count, volume.basis);
  const ColumnLine mean(*volume.mean, grid, foot);
  constexpr float most_unevenness = 100;  // In slices. It keeps the square finite.
  float unevenness = 0, before = 0;       // How far the distance between neighbouring slices departs from one.
  for (int slice = 0; slice < count; ++slice) {
    const float z = ColumnLine(volume.slices[slice], grid, foot).crossing(slice), at = mean.slice_at(z);
    const bool matters = is_within(grid.nearest({0, 0, z}).z, volume.reach + margin);
    fit.add_sample(at, matters ? sample(slice, z) : 0);
    if (slice > 0) unevenness = clamped(std::fabs(at - before - 1), unevenness, most_unevenness);
    before = at;
    if (volume.is_guided) fit.guide(slice) = rough_coefficient(corrected + first, grid, mean.crossing(slice));
  }
  fit.stiffen(least_stiffness + most_stiffness * unevenness * unevenness /
                                    (unevenness * unevenness + usual_unevenness * usual_unevenness));
  fit.solve();

  for (int z = lowest; z < count; ++z)
    corrected[first + z * pitch] = is_within(z, volume.reach) ? fit(mean.slice_at(z)) : 0;
}

}  // namespace twinvox
