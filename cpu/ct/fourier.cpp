#include "cpu/ct/fourier.h"

#include <cstring>

#include "core/parallel.h"
#include "numerics/twiddles.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/ct/fourier.cpp"
#include <hwy/foreach_target.h>

#include "simd/fft_inl.h"

#ifndef TWINVOX_CPU_FOURIER_ONCE
#define TWINVOX_CPU_FOURIER_ONCE
namespace twinvox::cpu {
namespace {

/// A point holds one float of each slice of a group.
constexpr int group_slices = 2 * fft_lanes;
/// A thread grids a strip of this many cells along x, and all along z.
constexpr int strip_cells = 16;

/// The kernel may run past the end of a row. These odd pitches also keep rows from sharing cache sets.
int64_t strip_pitch(const Gridding& gridding) { return gridding.z.cells + GriddingKernel::width; }
int64_t half_done_pitch(const Gridding& gridding) { return gridding.x.cells + 1; }

/// One group of slices on its way.
struct SliceGroup {
  const Gridding& gridding;
  const Slab& slab;
  Range slices;
  float* spectra;    ///< Line after line.
  float* half_done;  ///< The grid after its transform along z: for each voxel along z, the cells along x.
};

}  // namespace
}  // namespace twinvox::cpu
#endif

HWY_BEFORE_NAMESPACE();
namespace twinvox::cpu::HWY_NAMESPACE {
namespace {

using Point = Complex<Lanes>;
using WideLanes = double __attribute__((vector_size(sizeof(double) * fft_lanes)));
using Traces = std::array<SliceTrace, group_slices>;

/// Usually the slices are the detector's rows, shifted by a fraction.
bool follows_rows(const Traces& traces, int slices, int rows) {
  constexpr float negligible_rows = 1e-7F;
  for (int slice = 0; slice < slices; ++slice) {
    const SliceTrace& trace = traces[slice];
    if (std::abs(trace.climb) * (trace.most - trace.least) > negligible_rows) return false;
    if (trace.row != traces[0].row + slice) return false;
  }
  return traces[0].row >= -1 && traces[0].row + slices <= rows;
}

void sample_rows(const Traces& traces, int slices, const float* HWY_RESTRICT view, const ColumnLayout& layout, int rows,
                 float* HWY_RESTRICT points) {
  if (follows_rows(traces, slices, rows)) {
    float upper[group_slices] = {}, lower[group_slices] = {};
    for (int slice = 0; slice < slices; ++slice) lower[slice] = traces[slice].fraction, upper[slice] = 1 - lower[slice];
    for (int column = 0; column < layout.columns; ++column, points += group_slices) {
      const float* pixels = view + column * layout.pitch + traces[0].row;
      for (int slice = 0; slice < group_slices; ++slice)
        points[slice] = upper[slice] * pixels[slice] + lower[slice] * pixels[slice + 1];
      // What lies past the slab's rows is left over from others.
      for (int slice = slices; slice < group_slices; ++slice) points[slice] = 0;
    }
    return;
  }
  for (int column = 0; column < layout.columns; ++column, points += group_slices) {
    const auto pixel = [&](int row) { return view[column * layout.pitch + row]; };
    for (int slice = 0; slice < group_slices; ++slice)
      points[slice] = slice < slices ? traces[slice].sample(column, rows, pixel) : 0;
  }
}

/// Adds a sample to the cells of a strip within the kernel's reach. `x` counts from the strip's first cell.
HWY_INLINE void spread(const GriddingKernel& kernel, const Point sample, double x, double z, int cells_z, int64_t pitch,
                       Point* strip) {
  constexpr int width = GriddingKernel::width;
  constexpr Lanes taps{0, 1, 2, 3, 4, 4, 4, 4};
  const double first_x = std::ceil(x - GriddingKernel::radius), first_z = std::ceil(z - GriddingKernel::radius);
  const Lanes along_x = kernel(taps + static_cast<float>(first_x - x));
  const Lanes along_z = kernel(taps + static_cast<float>(first_z - z));
  Point row[width];
  TWINVOX_UNROLL
  for (int j = 0; j < width; ++j) row[j] = {sample.re * along_z[j], sample.im * along_z[j]};
  const auto top = static_cast<int>(first_x);
  Point* corner = strip + (static_cast<int>(first_z) & (cells_z - 1));
  for (int i = std::max(0, -top); i < std::min(width, strip_cells - top); ++i) {
    Point* cells = corner + (top + i) * pitch;
    const float weight = along_x[i];
    TWINVOX_UNROLL
    for (int j = 0; j < width; ++j) cells[j].re += row[j].re * weight, cells[j].im += row[j].im * weight;
  }
}

}  // namespace

/// Makes one line's samples, with the middle voxel of each slice as the origin.
void transform_view(const SliceGroup& group, int line, const PixelMap& map, const float* view,
                    const ColumnLayout& layout, const Twiddles<float>* twiddles, float* scratch) {
  const Gridding& gridding = group.gridding;
  const int period = gridding.period, band = gridding.band(), slices = static_cast<int>(group.slices.size());
  Traces traces;
  Complex<WideLanes> turns[2], phases[2];
  for (int slice = 0; slice < group_slices; ++slice) {
    traces[slice] = {map, gridding.x.voxels(), gridding.z.voxels(), static_cast<int>(group.slices.begin) + slice};
    const double angle = 2 * pi * traces[slice].centre / period;
    const int part = slice / fft_lanes, lane = slice % fft_lanes;
    turns[part].re[lane] = std::cos(angle), turns[part].im[lane] = std::sin(angle);
    phases[part].re[lane] = 1, phases[part].im[lane] = 0;
  }
  sample_rows(traces, slices, view, layout, static_cast<int>(group.slab.filtered_rows.size()), scratch);
  std::fill(scratch + int64_t{layout.columns} * group_slices, scratch + int64_t{period} * group_slices, 0.0F);
  forward_fft(scratch, period, twiddles);

  const auto* spectrum = reinterpret_cast<const Point*>(scratch);
  Point* samples = reinterpret_cast<Point*>(group.spectra) + int64_t{line} * gridding.line_samples() + band;
  for (int k = 0; k <= band; ++k) {
    Point factors[2];
    TWINVOX_UNROLL
    for (int part = 0; part < 2; ++part) {
      factors[part] = {gridding.response[k] * __builtin_convertvector(phases[part].re, Lanes),
                       gridding.response[k] * __builtin_convertvector(phases[part].im, Lanes)};
      phases[part] = times(phases[part], turns[part]);
    }
    Point positive = spectrum[bit_reversed(k, period)], negative = spectrum[bit_reversed(-k, period)];
    scale_each_row(positive, negative, factors[0], factors[1]);
    samples[k].re = positive.re, samples[k].im = positive.im;
    samples[-k].re = negative.re, samples[-k].im = negative.im;
  }
}

/// Grids the strip that starts at cell `first`, and transforms it along z.
void transform_strip(const SliceGroup& group, int first, const Twiddles<float>* twiddles, float* scratch) {
  const Gridding& gridding = group.gridding;
  const GriddingKernel kernel = gridding.kernel;
  const int cells_x = gridding.x.cells, cells_z = gridding.z.cells, band = gridding.band();
  const int64_t pitch = strip_pitch(gridding);
  std::fill_n(scratch, strip_cells * pitch * group_slices, 0.0F);
  auto* strip = reinterpret_cast<Point*>(scratch);
  const SampleRun whole{static_cast<float>(-band), static_cast<float>(band)};
  for (int index = 0; index < gridding.views(); ++index) {
    const SpectrumLine line = gridding.lines[index];
    const Point* samples =
        reinterpret_cast<const Point*>(group.spectra) + int64_t{index} * gridding.line_samples() + band;
    // A line may wrap around the grid, and so meet the strip several times.
    const int reach = static_cast<int>(std::abs(line.x) * whole.last) + GriddingKernel::width;
    for (int start = first - (reach / cells_x + 1) * cells_x; start <= reach; start += cells_x) {
      const SampleRun run =
          whole.reaching(static_cast<float>(start), static_cast<float>(start + strip_cells - 1), line.inverse_x);
      if (run.empty()) continue;
      for (auto k = static_cast<int>(run.first); k <= static_cast<int>(run.last); ++k) {
        // The next line meets the strip at about the same samples.
        if (index + 1 < gridding.views()) __builtin_prefetch(samples + k + gridding.line_samples());
        spread(kernel, samples[k], k * double{line.x} - start, k * double{line.z}, cells_z, pitch, strip);
      }
    }
  }

  for (int x = 0; x < strip_cells; ++x) {
    Point* row = strip + x * pitch;
    for (int z = 0; z < GriddingKernel::width; ++z) row[z] = row[z] + row[cells_z + z];
    forward_fft(reinterpret_cast<float*>(row), cells_z, twiddles);
  }
  const int voxels = gridding.z.voxels();
  for (int z = 0; z < voxels; ++z) {
    Point* target = reinterpret_cast<Point*>(group.half_done) + z * half_done_pitch(gridding) + first;
    const Point* source = strip + bit_reversed(voxels / 2 - z, cells_z);
    for (int x = 0; x < strip_cells; ++x) target[x].re = source[x * pitch].re, target[x].im = source[x * pitch].im;
  }
}

/// Transforms along x at one z, which gives a row of voxels in each slice.
void finish_rows(const SliceGroup& group, int z, const Twiddles<float>* twiddles, float* voxels) {
  constexpr int run = 32;
  const Gridding::Axis& axis = group.gridding.x;
  const Slab& slab = group.slab;
  float* cells = group.half_done + z * half_done_pitch(group.gridding) * group_slices;
  forward_fft(cells, axis.cells, twiddles);
  for (int first = 0; first < axis.voxels(); first += run) {
    const int count = std::min(run, axis.voxels() - first);
    float values[run][group_slices];
    for (int x = 0; x < count; ++x) {
      const float* point = cells + int64_t{bit_reversed(axis.voxels() / 2 - first - x, axis.cells)} * group_slices;
      const float correction = axis.correction[first + x] * group.gridding.z.correction[z];
      for (int slice = 0; slice < group_slices; ++slice) values[x][slice] = correction * point[slice];
    }
    for (int64_t slice = 0; slice < group.slices.size(); ++slice) {
      float* row = voxels + slab.first_voxel + first * slab.stride[0] + (group.slices.begin + slice) * slab.stride[1] +
                   z * slab.stride[2];
      for (int x = 0; x < count; ++x) row[x * slab.stride[0]] = values[x][slice];
    }
  }
}

}  // namespace twinvox::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace twinvox::cpu {
namespace {

HWY_EXPORT(transform_view);
HWY_EXPORT(transform_strip);
HWY_EXPORT(finish_rows);

int64_t spectra_floats(const Gridding& gridding) {
  return int64_t{gridding.views()} * gridding.line_samples() * group_slices;
}
int64_t half_done_floats(const Gridding& gridding) {
  return gridding.z.voxels() * half_done_pitch(gridding) * group_slices;
}
int64_t scratch_floats(const Gridding& gridding) {
  return std::max<int64_t>(gridding.period, strip_cells * strip_pitch(gridding)) * group_slices;
}

}  // namespace

int64_t FourierBackprojector::host_bytes(const Gridding& gridding, int threads) {
  return 4 * (spectra_floats(gridding) + half_done_floats(gridding) + threads * scratch_floats(gridding));
}

FourierBackprojector::FourierBackprojector(const Gridding& gridding, int threads)
    : gridding_(gridding),
      row_twiddles_(twiddle_table<float>(gridding.period)),
      x_twiddles_(twiddle_table<float>(gridding.x.cells)),
      z_twiddles_(twiddle_table<float>(gridding.z.cells)),
      spectra_(spectra_floats(gridding)),
      half_done_(half_done_floats(gridding)),
      scratch_(threads, [this] { return std::make_unique<PageBuffer>(scratch_floats(gridding_)); }) {}

void FourierBackprojector::backproject(const Slab& slab, std::span<const ViewTerms> views, const ColumnLayout& layout,
                                       const float* filtered, float* voxels) {
  for (const Range slices : split({0, slab.size[1]}, group_slices)) {
    const SliceGroup group{gridding_, slab, slices, spectra_.data(), half_done_.data()};
    parallel_for(gridding_.views(), [&](int64_t line) {
      const int view = gridding_.view_of_line[line];
      HWY_DYNAMIC_DISPATCH(transform_view)
      (group, static_cast<int>(line), views[view].pixel, filtered + layout.view_offset(view), layout,
       row_twiddles_.data(), scratch_.borrow()->data());
    });
    const int strips = gridding_.x.cells / strip_cells;
    parallel_for(strips, [&](int64_t turn) {
      const int first = from_both_ends(static_cast<int>(turn), strips) * strip_cells;
      HWY_DYNAMIC_DISPATCH(transform_strip)(group, first, z_twiddles_.data(), scratch_.borrow()->data());
    });
    parallel_for(gridding_.z.voxels(), [&](int64_t z) {
      HWY_DYNAMIC_DISPATCH(finish_rows)(group, static_cast<int>(z), x_twiddles_.data(), voxels);
    });
  }
}

}  // namespace twinvox::cpu
#endif
