#include <optional>

#include "cuda/backend.h"
#include "cuda/convolve.h"
#include "cuda/resources.h"
#include "cuda/voxel_threads.cuh"

namespace twinvox::cuda {
namespace {

using namespace registration;

constexpr int match_threads = 256, points_in_block = 1024;
static_assert(points_in_block <= max_points_in_part);

/// A Matching whose pointers are the device's.
struct DeviceMatching {
  const MatchPoint* points;
  int count;
  Target target;
  int bins;

  /// Calls `use(point, index, weight)` for those of this thread's points that count under the map.
  template <typename Use>
  __device__ void for_own_points(const IndexMap& map, Use use) const {
    const int first = static_cast<int>(blockIdx.x) * points_in_block;
    for (int at = first + static_cast<int>(threadIdx.x); at < count && at < first + points_in_block;
         at += match_threads) {
      const MatchPoint point = points[at];
      const Float3 index = map(point.position);
      const float weight = point.weight * target.weight_at(index);
      if (weight > 0) use(point, index, weight);
    }
  }
};

__device__ float basis_slope(const SplineBasis& basis, int neighbour, float t) {
  return (3 * basis.terms[3][neighbour] * t + 2 * basis.terms[2][neighbour]) * t + basis.terms[1][neighbour];
}

/// As sample_spline(), which also gives the gradient.
__device__ float sample_with_slope(const Target& target, Float3 index, Float3& slope) {
  const SplineCell cell = spline_cell(index);
  const Int3 stored = padded(target.size);
  const SplineBasis& basis = target.basis;
  float value = 0;
  TWINVOX_UNROLL
  for (int z = 0; z < 4; ++z) {
    float plane = 0, by_x = 0, by_y = 0;
    TWINVOX_UNROLL
    for (int y = 0; y < 4; ++y) {
      const float* row = target.values + offset_of({cell.corner.x, cell.corner.y + y, cell.corner.z + z}, stored);
      float line = 0, along = 0;
      TWINVOX_UNROLL
      for (int x = 0; x < 4; ++x) {
        line += basis.weight(x, cell.fraction.x) * row[x];
        along += basis_slope(basis, x, cell.fraction.x) * row[x];
      }
      plane += basis.weight(y, cell.fraction.y) * line;
      by_x += basis.weight(y, cell.fraction.y) * along;
      by_y += basis_slope(basis, y, cell.fraction.y) * line;
    }
    const float weight = basis.weight(z, cell.fraction.z);
    value += weight * plane;
    slope = slope + Float3{weight * by_x, weight * by_y, basis_slope(basis, z, cell.fraction.z) * plane};
  }
  return value;
}

/// One row of blocks for each map, here and in sum_match_slopes.
__global__ void count_matches(DeviceMatching matching, const IndexMap* maps, std::uint64_t* totals) {
  __shared__ unsigned counts[max_bins * max_bins];
  const int bins = matching.bins, cells = bins * bins, thread = static_cast<int>(threadIdx.x);
  const Target& target = matching.target;
  for (int cell = thread; cell < cells; cell += match_threads) counts[cell] = 0;
  __syncthreads();
  matching.for_own_points(maps[blockIdx.y], [&](const MatchPoint& point, Float3 index, float weight) {
    const auto cell = histogram_cell(bins, point.value, sample_spline(target.values, target.size, target.basis, index));
    TWINVOX_UNROLL
    for (int k = 0; k < 4; ++k) {
      const float share = whole_count * weight * target.basis.weight(k, cell.column_fraction);
      atomicAdd(&counts[cell.offset + k], __float2uint_rn((1 - cell.row_fraction) * share));
      atomicAdd(&counts[cell.offset + bins + k], __float2uint_rn(cell.row_fraction * share));
    }
  });
  __syncthreads();
  auto* total = reinterpret_cast<unsigned long long*>(totals + int64_t{blockIdx.y} * cells);
  for (int cell = thread; cell < cells; cell += match_threads) {
    if (counts[cell] != 0) atomicAdd(total + cell, counts[cell]);
  }
}

__global__ void sum_match_slopes(DeviceMatching matching, const IndexMap* maps, const float* tables, float* partial) {
  const int bins = matching.bins;
  float sums[slope_terms] = {};
  matching.for_own_points(maps[blockIdx.y], [&](const MatchPoint& point, Float3 index, float weight) {
    Float3 slope;
    const auto cell = histogram_cell(bins, point.value, sample_with_slope(matching.target, index, slope));
    const float* top = tables + int64_t{blockIdx.y} * bins * bins + cell.offset;
    float gain = 0;
    TWINVOX_UNROLL
    for (int k = 0; k < 4; ++k) {
      gain += (top[k] + cell.row_fraction * (top[bins + k] - top[k])) *
              basis_slope(matching.target.basis, k, cell.column_fraction);
    }
    const Float3 pull = weight * (bins - 3) * gain * slope;
    const float pulls[] = {pull.x, pull.y, pull.z}, lever[] = {point.position.x, point.position.y, point.position.z, 1};
    TWINVOX_UNROLL
    for (int term = 0; term < slope_terms; ++term) sums[term] += pulls[term / 4] * lever[term % 4];
  });

  constexpr int lanes = 32, warps = match_threads / lanes;
  __shared__ float of_warp[warps][slope_terms];
  TWINVOX_UNROLL
  for (int term = 0; term < slope_terms; ++term) {
    for (int distance = lanes / 2; distance > 0; distance /= 2)
      sums[term] += __shfl_down_sync(~0U, sums[term], distance);
    if (threadIdx.x % lanes == 0) of_warp[threadIdx.x / lanes][term] = sums[term];
  }
  __syncthreads();
  if (threadIdx.x >= slope_terms) return;
  float sum = 0;
  for (const auto& terms : of_warp) sum += terms[threadIdx.x];
  partial[(blockIdx.y * gridDim.x + blockIdx.x) * slope_terms + threadIdx.x] = sum;
}

class CudaMatcher final : public Matcher {
 public:
  CudaMatcher(Device& device, const Matching& matching)
      : device_(device),
        cells_(int64_t{matching.bins} * matching.bins),
        blocks_(divide_up(std::ssize(matching.points), points_in_block)),
        points_(device, matching.points, stage),
        values_(device, std::span(matching.target.values, padded(matching.target.size).product()), stage),
        maps_(device, Matching::max_maps, stage),
        totals_(device, Matching::max_maps * cells_, stage),
        tables_(device, Matching::max_maps * cells_, stage),
        partial_(device, Matching::max_maps * blocks_ * slope_terms, stage),
        matching_{points_.data(), static_cast<int>(points_.size()), matching.target, matching.bins} {
    matching_.target.values = values_.data();
    if (matching.target.trust == nullptr) return;
    matching_.target.trust = trust_.emplace(device, std::span(matching.target.trust, values_.size()), stage).data();
  }

  std::vector<std::uint64_t> histograms(std::span<const IndexMap> maps) override {
    std::vector<std::uint64_t> totals(maps.size() * cells_);
    maps_.upload(maps, stage);
    device_.check(cudaMemsetAsync(totals_.data(), 0, std::span(totals).size_bytes(), device_.stream()), stage);
    count_matches<<<dim3(blocks_, maps.size()), match_threads, 0, device_.stream()>>>(matching_, maps_.data(),
                                                                                      totals_.data());
    device_.launched(stage);
    totals_.download(totals, stage);
    return totals;
  }

  std::vector<double> slopes(std::span<const IndexMap> maps, std::span<const float> tables) override {
    std::vector<float> partial(maps.size() * blocks_ * slope_terms);
    maps_.upload(maps, stage);
    tables_.upload(tables, stage);
    sum_match_slopes<<<dim3(blocks_, maps.size()), match_threads, 0, device_.stream()>>>(
        matching_, maps_.data(), tables_.data(), partial_.data());
    device_.launched(stage);
    partial_.download(partial, stage);
    return slopes_from_parts(partial, blocks_);
  }

 private:
  static constexpr const char* stage = "matching";

  Device& device_;
  int64_t cells_, blocks_;
  DeviceArray<MatchPoint> points_;
  DeviceArray<float> values_;
  std::optional<DeviceArray<float>> trust_;
  DeviceArray<IndexMap> maps_;
  DeviceArray<std::uint64_t> totals_;
  DeviceArray<float> tables_, partial_;
  DeviceMatching matching_;
};

__global__ void resample_grid(const float* __restrict__ values, Int3 from, Interpolation interpolation,
                              SplineBasis basis, float fill, GridMap map, Int3 size, float* __restrict__ out) {
  const int offset = thread_offset();
  if (offset >= size.product()) return;
  const ExactIndex index = map(voxel_in(offset, size));
  out[offset] = interpolated(values, from, interpolation, basis, fill, index.nearest(), index.rounded());
}

class CudaResampler final : public Resampler {
 public:
  CudaResampler(Device& device, const ResampleSource& source) : device_(device), source_(source) {
    if (source.interpolation != Interpolation::spline) {
      values_.emplace(device, source.samples, stage);
      return;
    }
    const int64_t count = padded(source.size).product();
    DeviceArray<float> other(device, count, stage);
    other.upload(source.samples, stage);
    float* out = values_.emplace(device, count, stage).data();
    const Taps taps = cubic_interpolator().prefilter;
    convolve(device, other.data(), source.size, 1, {taps, taps, taps}, -1, nullptr, spline_padding,
             {out, other.data(), out});
    device.synchronize(stage);
  }

  void resample(const GridMap& map, Int3 size, std::span<float> samples) override {
    if (!result_ || result_->size() < size.product()) result_.emplace(device_, size.product(), stage);
    launch_on_voxels(device_, stage, size.product(), 1, resample_grid, values_->data(), source_.size,
                     source_.interpolation, cubic_interpolator().basis, source_.fill, map, size, result_->data());
    result_->download(samples, stage);
  }

 private:
  static constexpr const char* stage = "resampling";

  Device& device_;
  ResampleSource source_;
  std::optional<DeviceArray<float>> values_, result_;
};

class CudaRegistrationOperations final : public RegistrationOperations {
 public:
  explicit CudaRegistrationOperations(Device& device) : device_(device) {}

  std::unique_ptr<Matcher> open_matcher(const Matching& matching) override {
    return std::make_unique<CudaMatcher>(device_, matching);
  }
  std::unique_ptr<Resampler> open_resampler(const ResampleSource& source) override {
    return std::make_unique<CudaResampler>(device_, source);
  }

 private:
  Device& device_;
};

}  // namespace

std::unique_ptr<RegistrationOperations> make_registration_operations(Device& device) {
  return std::make_unique<CudaRegistrationOperations>(device);
}

}  // namespace twinvox::cuda
