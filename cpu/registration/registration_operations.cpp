#include <cstring>
#include <mutex>
#include <optional>

#include "backend/registration_operations.h"
#include "core/page_buffer.h"
#include "core/parallel.h"
#include "core/range.h"
#include "cpu/backend.h"
#include "cpu/convolve.h"

// Scattered points share no voxels, so the four lanes here hold the neighbours of one point.

namespace twinvox::cpu {
namespace {

using namespace registration;
using Floats4 = float __attribute__((vector_size(16)));
using Signed4 = std::int32_t __attribute__((vector_size(16)));
using Counts4 = std::uint32_t __attribute__((vector_size(16)));

template <typename Vector = Floats4>
TWINVOX_HOST_DEVICE Vector load4(const void* from) {
  Vector values;
  std::memcpy(&values, from, sizeof values);
  return values;
}

TWINVOX_HOST_DEVICE float sum_of(Floats4 lanes) { return (lanes[0] + lanes[2]) + (lanes[1] + lanes[3]); }

TWINVOX_HOST_DEVICE void add_counts(std::uint32_t* counts, Floats4 shares) {
  const Counts4 sum = load4<Counts4>(counts) + Counts4(__builtin_convertvector(shares + 0.5F, Signed4));
  std::memcpy(counts, &sum, sizeof sum);
}

struct ValueAndSlope {
  float value;
  Float3 slope;
};

class SplineSampler {
 public:
  SplineSampler(const float* coefficients, Int3 size, const SplineBasis& basis)
      : coefficients_(coefficients), stored_(padded(size)), basis_(basis) {}

  TWINVOX_HOST_DEVICE Floats4 weights(float t) const { return ((term(3) * t + term(2)) * t + term(1)) * t + term(0); }
  TWINVOX_HOST_DEVICE Floats4 slopes(float t) const { return (term(3) * (3 * t) + term(2) * 2) * t + term(1); }

  /// As sample_spline(), with the gradient, whose work the compiler drops for callers that leave it unused.
  TWINVOX_HOST_DEVICE ValueAndSlope at(Float3 index) const {
    const SplineCell cell = spline_cell(index);
    const Floats4 wy = weights(cell.fraction.y), sy = slopes(cell.fraction.y);
    const Floats4 wz = weights(cell.fraction.z), sz = slopes(cell.fraction.z);
    const int64_t row = stride_of(1, stored_), slice = stride_of(2, stored_);
    Floats4 value = {}, by_y = {}, by_z = {};
    TWINVOX_UNROLL
    for (int z = 0; z < 4; ++z) {
      const float* first = coefficients_ + offset_of(cell.corner, stored_) + z * slice;
      const Floats4 a = load4(first), b = load4(first + row), c = load4(first + 2 * row), d = load4(first + 3 * row);
      const Floats4 plane = (wy[0] * a + wy[1] * b) + (wy[2] * c + wy[3] * d);
      value += wz[z] * plane;
      by_z += sz[z] * plane;
      by_y += wz[z] * ((sy[0] * a + sy[1] * b) + (sy[2] * c + sy[3] * d));
    }
    const Floats4 wx = weights(cell.fraction.x);
    return {sum_of(value * wx), {sum_of(value * slopes(cell.fraction.x)), sum_of(by_y * wx), sum_of(by_z * wx)}};
  }

 private:
  TWINVOX_HOST_DEVICE Floats4 term(int power) const { return load4(basis_.terms[power]); }

  const float* coefficients_;
  Int3 stored_;
  SplineBasis basis_;
};

class CpuMatcher final : public Matcher {
 public:
  explicit CpuMatcher(const Matching& matching)
      : matching_(matching),
        spline_(matching.target.values, matching.target.size, matching.target.basis),
        cells_(int64_t{matching.bins} * matching.bins),
        parts_(divide_up(std::ssize(matching.points), points_in_part)) {}

  std::vector<std::uint64_t> histograms(std::span<const IndexMap> maps) override {
    std::vector<std::uint64_t> totals(maps.size() * cells_);
    std::mutex mutex;
    parallel_for(std::ssize(maps) * parts_, [&](int64_t task) {
      std::vector<std::uint32_t> counts(cells_);
      count(maps[task / parts_], points_of(task % parts_), counts.data());
      const std::scoped_lock lock(mutex);
      for (int64_t cell = 0; cell < cells_; ++cell) totals[task / parts_ * cells_ + cell] += counts[cell];
    });
    return totals;
  }

  std::vector<double> slopes(std::span<const IndexMap> maps, std::span<const float> tables) override {
    std::vector<float> partial(maps.size() * parts_ * slope_terms);
    parallel_for(std::ssize(maps) * parts_, [&](int64_t task) {
      sum_slopes(maps[task / parts_], points_of(task % parts_), &tables[task / parts_ * cells_],
                 &partial[task * slope_terms]);
    });
    return slopes_from_parts(partial, parts_);
  }

 private:
  static constexpr int64_t points_in_part = 4096;
  static_assert(points_in_part <= max_points_in_part);

  std::span<const MatchPoint> points_of(int64_t part) const {
    const std::span<const MatchPoint> rest = matching_.points.subspan(part * points_in_part);
    return rest.first(std::min(std::ssize(rest), points_in_part));
  }

  void count(IndexMap map, std::span<const MatchPoint> points, std::uint32_t* counts) const {
    const int bins = matching_.bins;
    const Target target = matching_.target;
    const SplineSampler spline = spline_;
    for (const MatchPoint& point : points) {
      const Float3 index = map(point.position);
      const float weight = point.weight * target.weight_at(index);
      if (weight == 0) continue;
      const HistogramCell cell = histogram_cell(bins, point.value, spline.at(index).value);
      const Floats4 shares = whole_count * weight * spline.weights(cell.column_fraction);
      add_counts(counts + cell.offset, (1 - cell.row_fraction) * shares);
      add_counts(counts + cell.offset + bins, cell.row_fraction * shares);
    }
  }

  void sum_slopes(IndexMap map, std::span<const MatchPoint> points, const float* table, float* terms) const {
    const int bins = matching_.bins;
    const Target target = matching_.target;
    const SplineSampler spline = spline_;
    Floats4 sums[3] = {};
    for (const MatchPoint& point : points) {
      const Float3 index = map(point.position);
      const float weight = point.weight * target.weight_at(index);
      if (weight == 0) continue;
      const ValueAndSlope sample = spline.at(index);
      const HistogramCell cell = histogram_cell(bins, point.value, sample.value);
      const Floats4 top = load4(table + cell.offset), bottom = load4(table + cell.offset + bins);
      const float gain = sum_of((top + cell.row_fraction * (bottom - top)) * spline.slopes(cell.column_fraction));
      const Floats4 lever =
          weight * (bins - 3) * gain * Floats4{point.position.x, point.position.y, point.position.z, 1};
      sums[0] += sample.slope.x * lever;
      sums[1] += sample.slope.y * lever;
      sums[2] += sample.slope.z * lever;
    }
    std::memcpy(terms, sums, sizeof sums);
  }

  Matching matching_;
  SplineSampler spline_;
  int64_t cells_, parts_;
};

/// As sample_linear(), which it leaves the faces to.
TWINVOX_HOST_DEVICE float linear_at(const float* values, Int3 size, const ExactIndex& index) {
  const auto whole = [](int64_t at) { return static_cast<int>(at >> ExactIndex::fraction_bits); };
  const auto fraction = [](int64_t at) { return 0x1p-32F * static_cast<float>(at & 0xFFFFFFFF); };
  const Int3 low{whole(index.x), whole(index.y), whole(index.z)};
  if (!lies_within(low, {size.x - 1, size.y - 1, size.z - 1})) return sample_linear(values, size, index.rounded());
  const auto square = [&](const float* at) { return Floats4{at[0], at[1], at[size.x], at[size.x + 1]}; };
  const float* corner = values + offset_of(low, size);
  const Floats4 below = square(corner),
                plane = below + fraction(index.z) * (square(corner + stride_of(2, size)) - below);
  const Floats4 line = plane + fraction(index.y) * (Floats4{plane[2], plane[3], plane[2], plane[3]} - plane);
  return line[0] + fraction(index.x) * (line[1] - line[0]);
}

class CpuResampler final : public Resampler {
 public:
  explicit CpuResampler(const ResampleSource& source) : source_(source) {
    if (source.interpolation != Interpolation::spline) return;
    const Taps prefilter = cubic_interpolator().prefilter;
    std::vector<float> scratch;
    convolve(source.samples.data(), source.size, {prefilter, prefilter, prefilter}, -1, spline_padding, scratch,
             coefficients_.emplace(padded(source.size).product()).data());
  }

  void resample(const GridMap& map, Int3 size, std::span<float> samples) override {
    const float* values = source_.samples.data();
    const Int3 from = source_.size;
    if (source_.interpolation == Interpolation::nearest) {
      fill(map, size, samples, [=](const ExactIndex& index) { return values[offset_of(index.nearest(), from)]; });
    } else if (source_.interpolation == Interpolation::linear) {
      fill(map, size, samples, [=](const ExactIndex& index) { return linear_at(values, from, index); });
    } else {
      const SplineSampler spline(coefficients_->data(), from, cubic_interpolator().basis);
      fill(map, size, samples, [=](const ExactIndex& index) { return spline.at(index.rounded()).value; });
    }
  }

 private:
  /// A task is a bundle of rows, whose rotated footprint stays in the cache.
  template <typename Sample>
  void fill(const GridMap& map, Int3 size, std::span<float> samples, Sample sample) const {
    constexpr int side = 8;
    const int64_t across = divide_up(size.y, side);
    parallel_for(across * divide_up(size.z, side), [=, source = source_](int64_t task) {
      const ExactIndex step = map.steps[0];
      const int first_y = task % across * side, first_z = task / across * side;
      for (int z = first_z; z < std::min(size.z, first_z + side); ++z) {
        for (int y = first_y; y < std::min(size.y, first_y + side); ++y) {
          float* row = &samples[offset_of({0, y, z}, size)];
          ExactIndex index = map({0, y, z});
          for (int x = 0; x < size.x; ++x, index = {index.x + step.x, index.y + step.y, index.z + step.z}) {
            row[x] = lies_within(index.nearest(), source.size) ? sample(index) : source.fill;
          }
        }
      }
    });
  }

  ResampleSource source_;
  std::optional<PageBuffer> coefficients_;
};

class CpuRegistrationOperations final : public RegistrationOperations {
 public:
  std::unique_ptr<Matcher> open_matcher(const Matching& matching) override {
    return std::make_unique<CpuMatcher>(matching);
  }
  std::unique_ptr<Resampler> open_resampler(const ResampleSource& source) override {
    return std::make_unique<CpuResampler>(source);
  }
};

}  // namespace

std::unique_ptr<RegistrationOperations> make_registration_operations() {
  return std::make_unique<CpuRegistrationOperations>();
}

}  // namespace twinvox::cpu
