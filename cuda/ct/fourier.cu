#include "cuda/ct/fourier.h"
#include "cuda/fft.cuh"

namespace twinvox::cuda {
namespace {

constexpr const char* fourier_stage = "backproject";
/// A cell's weights serve this many pairs of slices.
constexpr int gathered_pairs = 8;
/// A block gathers a square of cells, and a warp 4 by 8 of them, which share most of their samples.
constexpr int gather_side = 16;
/// Lines are looked up by their angle, in this many bins for each.
constexpr int bins_per_line = 4;

int pairs_at_once(const FdkCapacity& capacity) {
  const int64_t slices = capacity.slab_voxels / capacity.gridding->x.voxels() / capacity.gridding->z.voxels();
  return static_cast<int>(std::min<int64_t>(gathered_pairs, divide_up(slices, 2)));
}
int64_t spectrum_points(const Gridding& gridding) { return int64_t{gridding.views()} * gridding.line_samples(); }
int64_t grid_points(const Gridding& gridding) { return int64_t{gridding.x.cells} * gridding.z.cells; }

/// For each bin of angles, how many lines lie before it.
std::vector<int> lines_before_bins(const Gridding& gridding) {
  std::vector<int> before(int64_t{bins_per_line} * gridding.views());
  int line = 0;
  for (size_t bin = 0; bin < before.size(); ++bin) {
    const double angle = pi * static_cast<double>(bin) / static_cast<double>(before.size());
    while (line < gridding.views() && angle_of(gridding.lines[line]) < angle) ++line;
    before[bin] = line;
  }
  return before;
}

/// Makes the samples of one line for one pair of slices, with the middle voxel of each slice as the origin.
struct TransformView {
  const ViewTerms* views;
  const int* view_of_line;
  const float* filtered;
  FilteredLayout layout;
  const float* response;
  int lines, band, size_x, size_z, first_slice, slices;
  Complex<float>* spectra;

  __device__ void operator()(int64_t task, const BlockFft& fft) const {
    const int pair = static_cast<int>(task / lines), view = view_of_line[task % lines];
    __shared__ SliceTrace traces[2];
    __shared__ unsigned turns[2];  // In 2⁻³² of a turn, so that multiples wrap exactly.
    for_each_point(2, [&](int part) {
      traces[part] = {views[view].pixel, size_x, size_z, first_slice + 2 * pair + part};
      turns[part] = static_cast<unsigned>(llrint(traces[part].centre * (0x1p32 / fft.length)));
    });
    const float* image = filtered + view * layout.view_stride();
    for_each_point(fft.length, [&](int column) {
      const auto pixel = [&](int row) { return __ldg(image + int64_t{row} * layout.pitch + column); };
      Complex<float> point{0, 0};
      if (column < layout.columns) {
        point.re = traces[0].sample(column, layout.rows, pixel);
        if (2 * pair + 1 < slices) point.im = traces[1].sample(column, layout.rows, pixel);
      }
      fft.points[column] = point;
    });
    fft.forward();
    Complex<float>* samples = spectra + task * (2 * band + 1) + band;
    for_each_point(band + 1, [&](int k) {
      const auto factor = [&](unsigned turn) {
        float sine = 0, cosine = 0;
        sincospif(static_cast<float>(static_cast<int>(turn * k)) * 0x1p-31F, &sine, &cosine);
        return Complex<float>{response[k] * cosine, response[k] * sine};
      };
      Complex<float> positive = fft.at_frequency(k), negative = fft.at_frequency(-k);
      scale_each_row(positive, negative, factor(turns[0]), factor(turns[1]));
      samples[k] = positive;
      samples[-k] = negative;
    });
  }
};

struct GatherWork {
  GriddingKernel kernel;
  const SpectrumLine* lines;
  const int* lines_before;
  int line_count, band, cells_x, cells_z, pairs;
  int reach_x, reach_z;  ///< No sample gets to a cell beyond these,
  float reach;           ///< or further from the origin than this.
  const Complex<float>* spectra;
  Complex<float>* grids;
};

/// Adds the samples around one place in the plane of frequencies.
__device__ __forceinline__ void gather_at(const GatherWork& work, float x, float z,
                                          Complex<float> (&sums)[gathered_pairs]) {
  constexpr float corner = GriddingKernel::radius * std::numbers::sqrt2_v<float>;
  const float distance = sqrtf(x * x + z * z);
  if (distance > work.reach) return;
  int line = 0, count = work.line_count;
  if (distance > 2 * corner) {
    // Up to a half, the arcsine is less than 1.05 times its argument.
    const int bins = bins_per_line * work.line_count;
    const float per_radian = static_cast<float>(bins) * std::numbers::inv_pi_v<float>;
    const float angle = atan2f(fabsf(z), z < 0 ? -x : x), spread = 1.05F * corner / distance + 2e-6F;
    const auto lines_before = [&](int bin) {
      const int turn = bin < 0 ? -1 : bin >= bins ? 1 : 0;
      return work.lines_before[bin - turn * bins] + turn * work.line_count;
    };
    line = lines_before(__float2int_rd((angle - spread) * per_radian));
    count = min(count, lines_before(__float2int_rd((angle + spread) * per_radian) + 1) - line);
    if (line < 0) line += work.line_count;
  }
  const int64_t line_samples = 2 * work.band + 1, pair_samples = line_samples * work.line_count;
  const SampleRun whole{static_cast<float>(-work.band), static_cast<float>(work.band)};
  for (; count > 0; --count, ++line) {
    if (line >= work.line_count) line -= work.line_count;
    const SpectrumLine step = work.lines[line];
    const SampleRun run = whole.reaching(x, x, step.inverse_x).reaching(z, z, step.inverse_z);
#pragma unroll 1
    for (float k = run.first; k <= run.last; ++k) {
      const auto* sample =
          reinterpret_cast<const float2*>(work.spectra) + line * line_samples + (work.band + static_cast<int>(k));
      float2 values[gathered_pairs];
#pragma unroll
      for (int pair = 0; pair < gathered_pairs; ++pair)
        values[pair] = pair < work.pairs ? __ldg(sample + pair * pair_samples) : float2{0, 0};
      const float weight = work.kernel(fmaf(k, step.x, -x)) * work.kernel(fmaf(k, step.z, -z));
#pragma unroll
      for (int pair = 0; pair < gathered_pairs; ++pair)
        sums[pair].re += weight * values[pair].x, sums[pair].im += weight * values[pair].y;
    }
  }
}

__global__ void __launch_bounds__(gather_side* gather_side) gather_cells(GatherWork work, int64_t first_square) {
  const int squares_z = work.cells_z / gather_side, warp = static_cast<int>(threadIdx.x / 32), lane = threadIdx.x % 32;
  const int64_t square = first_square + blockIdx.x;
  const int x = from_both_ends(static_cast<int>(square / squares_z), work.cells_x / gather_side) * gather_side +
                warp / 2 * 4 + lane / 8;
  const int z = from_both_ends(static_cast<int>(square % squares_z), squares_z) * gather_side + warp % 2 * 8 + lane % 8;
  Complex<float> sums[gathered_pairs] = {};
  // Lines may wrap around the grid, so a cell stands for several frequencies.
  for (int at_x = ((x + work.reach_x) & (work.cells_x - 1)) - work.reach_x; at_x <= work.reach_x;
       at_x += work.cells_x) {
    for (int at_z = ((z + work.reach_z) & (work.cells_z - 1)) - work.reach_z; at_z <= work.reach_z;
         at_z += work.cells_z)
      gather_at(work, static_cast<float>(at_x), static_cast<float>(at_z), sums);
  }
#pragma unroll
  for (int pair = 0; pair < gathered_pairs; ++pair) {
    if (pair < work.pairs) work.grids[(int64_t{pair} * work.cells_x + x) * work.cells_z + z] = sums[pair];
  }
}

/// Transforms one row of a grid along z, and leaves the voxels' places at its start.
struct TransformAlongZ {
  Complex<float>* grids;
  int size_z;

  __device__ void operator()(int64_t task, const BlockFft& fft) const {
    Complex<float>* row = grids + task * fft.length;
    for_each_point(fft.length, [&](int z) { fft.points[z] = row[z]; });
    fft.forward();
    for_each_point(size_z, [&](int z) { row[z] = fft.at_frequency(size_z / 2 - z); });
  }
};

/// Transforms along x at one z, which gives a row of voxels in both slices of a pair.
struct TransformAlongX {
  const Complex<float>* grids;
  const float *x_correction, *z_correction;
  int cells_z, size_x, size_z, slices;
  int64_t stride_x, stride_y, stride_z;
  float* voxels;

  __device__ void operator()(int64_t task, const BlockFft& fft) const {
    const int64_t pair = task / size_z, z = task % size_z;
    const Complex<float>* column = grids + pair * fft.length * cells_z + z;
    for_each_point(fft.length, [&](int x) { fft.points[x] = column[int64_t{x} * cells_z]; });
    fft.forward();
    float* row = voxels + 2 * pair * stride_y + z * stride_z;
    for_each_point(size_x, [&](int x) {
      const Complex<float> point = fft.at_frequency(size_x / 2 - x);
      const float correction = x_correction[x] * z_correction[z];
      row[x * stride_x] = correction * point.re;
      if (2 * pair + 1 < slices) row[x * stride_x + stride_y] = correction * point.im;
    });
  }
};

}  // namespace

int64_t FourierBackprojector::device_bytes(const Device& device, const FdkCapacity& capacity) {
  const Gridding& gridding = *capacity.gridding;
  constexpr int64_t view_bytes = sizeof(SpectrumLine) + sizeof(ViewTerms) + (1 + bins_per_line) * sizeof(int);
  int64_t bytes = gridding.views() * view_bytes +
                  4 * (std::ssize(gridding.response) + gridding.x.voxels() + gridding.z.voxels()) +
                  8 * (spectrum_points(gridding) + grid_points(gridding)) * pairs_at_once(capacity);
  for (const int length : {gridding.period, gridding.x.cells, gridding.z.cells})
    bytes += LineFft::device_bytes(device, length);
  return bytes;
}

FourierBackprojector::FourierBackprojector(Device& device, const FdkCapacity& capacity)
    : device_(device),
      gridding_(*capacity.gridding),
      most_pairs_(pairs_at_once(capacity)),
      row_fft_(device, gridding_.period, fourier_stage),
      x_fft_(device, gridding_.x.cells, fourier_stage),
      z_fft_(device, gridding_.z.cells, fourier_stage),
      response_(device, gridding_.response, fourier_stage),
      x_correction_(device, gridding_.x.correction, fourier_stage),
      z_correction_(device, gridding_.z.correction, fourier_stage),
      lines_(device, gridding_.lines, fourier_stage),
      view_of_line_(device, gridding_.view_of_line, fourier_stage),
      lines_before_(device, lines_before_bins(gridding_), fourier_stage),
      views_(device, gridding_.views(), fourier_stage),
      spectra_(device, most_pairs_ * spectrum_points(gridding_), fourier_stage),
      grids_(device, most_pairs_ * grid_points(gridding_), fourier_stage) {}

void FourierBackprojector::gather(int pairs) {
  float step_x = 0, step_z = 0, step = 0;
  for (const SpectrumLine& line : gridding_.lines) {
    step_x = std::max(step_x, std::abs(line.x));
    step_z = std::max(step_z, std::abs(line.z));
    step = std::max(step, std::hypot(line.x, line.z));
  }
  const auto reach = [&](float per_sample) {
    return static_cast<int>(per_sample * gridding_.band()) + GriddingKernel::width;
  };
  const GatherWork work{.kernel = gridding_.kernel,
                        .lines = lines_.data(),
                        .lines_before = lines_before_.data(),
                        .line_count = gridding_.views(),
                        .band = gridding_.band(),
                        .cells_x = gridding_.x.cells,
                        .cells_z = gridding_.z.cells,
                        .pairs = pairs,
                        .reach_x = reach(step_x),
                        .reach_z = reach(step_z),
                        .reach = static_cast<float>(reach(step)),
                        .spectra = spectra_.data(),
                        .grids = grids_.data()};
  const int64_t squares = grid_points(gridding_) / gather_side / gather_side;
  const int64_t updates = spectrum_points(gridding_) * GriddingKernel::width * GriddingKernel::width * gathered_pairs;
  for (const Range part : split({0, squares}, device_.blocks_per_launch(divide_up(updates, squares)))) {
    gather_cells<<<part.size(), gather_side * gather_side, 0, device_.stream()>>>(work, part.begin);
    device_.launched(fourier_stage);
  }
}

void FourierBackprojector::backproject(const Slab& slab, std::span<const ViewTerms> views, const FilteredLayout& layout,
                                       const float* filtered, float* voxels) {
  views_.upload(views, "upload");
  const int size_x = gridding_.x.voxels(), size_z = gridding_.z.voxels();
  for (const Range group : split({0, slab.size[1]}, 2 * int64_t{most_pairs_})) {
    const auto slices = static_cast<int>(group.size());
    const int64_t pairs = divide_up(slices, 2);
    row_fft_.for_each_line(
        pairs * gridding_.views(),
        TransformView{views_.data(), view_of_line_.data(), filtered, layout, response_.data(), gridding_.views(),
                      gridding_.band(), size_x, size_z, static_cast<int>(group.begin), slices, spectra_.data()});
    gather(static_cast<int>(pairs));
    z_fft_.for_each_line(pairs * gridding_.x.cells, TransformAlongZ{grids_.data(), size_z});
    x_fft_.for_each_line(pairs * size_z,
                         TransformAlongX{grids_.data(), x_correction_.data(), z_correction_.data(), gridding_.z.cells,
                                         size_x, size_z, slices, slab.stride[0], slab.stride[1], slab.stride[2],
                                         voxels + slab.first_voxel + group.begin * slab.stride[1]});
  }
}

}  // namespace twinvox::cuda
