// These loops wait on memory, so wider vectors gain nothing, and each instruction set is a copy of the whole engine.
#undef HWY_DISABLED_TARGETS
#define HWY_DISABLED_TARGETS (HWY_SSSE3 | HWY_SSE4 | HWY_AVX3 | HWY_AVX3_DL)

#include "cpu/dwi/field_loops.h"

#include <numeric>

#include "backend/field_engine.h"
#include "core/parallel.h"
#include "cpu/convolve.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/dwi/field_loops.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace twinvox::cpu::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

/// Runs `task` on stretches of the rows, each with enough work to be worth a thread's waking.
template <typename Task>
void in_stretches(int64_t rows, int64_t work_per_row, const Task& task) {
  const int64_t stretch = divide_up(8192, work_per_row);
  parallel_for(divide_up(rows, stretch), [&](int64_t k) { task(k * stretch, std::min(rows, (k + 1) * stretch)); });
}

/// One output of a band, for `run` lines that lie side by side.
HWY_INLINE void map_run(const float* in, int64_t run, const BandView& band, int output, bool adds, float* out) {
  const hn::CappedTag<float, 8> floats;
  const auto lanes = static_cast<int64_t>(hn::Lanes(floats));
  const float* weights = band.weights + int64_t{output} * band.width;
  in += band.first[output] * run;
  int64_t at = 0;
  for (; at + 2 * lanes <= run; at += 2 * lanes) {
    auto low = adds ? hn::LoadU(floats, out + at) : hn::Zero(floats);
    auto high = adds ? hn::LoadU(floats, out + at + lanes) : hn::Zero(floats);
    for (int k = 0; k < band.width; ++k) {
      const auto weight = hn::Set(floats, weights[k]);
      low = hn::MulAdd(weight, hn::LoadU(floats, in + k * run + at), low);
      high = hn::MulAdd(weight, hn::LoadU(floats, in + k * run + at + lanes), high);
    }
    hn::StoreU(low, floats, out + at);
    hn::StoreU(high, floats, out + at + lanes);
  }
  for (; at < run; at += lanes) {
    // The last vector reads past the run, for which the arrays have room at their ends.
    auto sum = hn::Zero(floats);
    for (int k = 0; k < band.width; ++k) {
      sum = hn::MulAdd(hn::Set(floats, weights[k]), hn::LoadU(floats, in + k * run + at), sum);
    }
    float sums[8];
    hn::StoreU(sum, floats, sums);
    for (int64_t k = 0; k < std::min(lanes, run - at); ++k) out[at + k] = (adds ? out[at + k] : 0) + sums[k];
  }
}

/// Along x, where rows must first be turned to lie side by side.
void map_rows(const float* in, int inputs, Range rows, const BandView& band, bool adds, float* out) {
  constexpr int side = 16;
  std::vector<float> rotated(int64_t{inputs} * side), mapped(int64_t{band.outputs} * side);
  for (int64_t first = rows.begin; first < rows.end; first += side) {
    const int64_t count = std::min<int64_t>(side, rows.end - first);
    for (int64_t row = 0; row < count; ++row) {
      for (int64_t x = 0; x < inputs; ++x) rotated[x * side + row] = in[(first + row) * inputs + x];
    }
    for (int64_t x = 0; x < band.outputs; ++x) map_run(rotated.data(), side, band, x, false, &mapped[x * side]);
    for (int64_t row = 0; row < count; ++row) {
      float* line = out + (first + row) * band.outputs;
      for (int64_t x = 0; x < band.outputs; ++x) line[x] = (adds ? line[x] : 0) + mapped[x * side + row];
    }
  }
}

double dot_of(const float* a, const float* b, int64_t length) {
  constexpr int lanes = 32;
  float sums[lanes] = {};
  int64_t at = 0;
  for (; at + lanes <= length; at += lanes) {
    for (int k = 0; k < lanes; ++k) sums[k] += a[at + k] * b[at + k];
  }
  for (int k = 0; at + k < length; ++k) sums[k] += a[at + k] * b[at + k];
  return std::accumulate(sums, sums + lanes, 0.0);
}

/// What FieldEngineOn asks for.
struct FieldLoops {
  static Memory cost_of(int64_t bytes) { return {.host = bytes}; }

  template <typename T>
  static std::shared_ptr<T> allocate(int64_t count) {
    const std::shared_ptr<T[]> array(new T[count]());
    return {array, array.get()};
  }
  template <typename T>
  static void upload(std::span<const T> values, T* to) {
    std::ranges::copy(values, to);
  }
  static void download(const float* from, std::span<float> values) { std::copy_n(from, values.size(), values.data()); }

  template <typename Step>
  static HWY_FLATTEN void each_in(const Step step, Int3 size, int64_t begin, int64_t end) {
    for (auto row = static_cast<int>(begin); row < end; ++row) {
      const int y = row % size.y, z = row / size.y, start = row * size.x;
      TWINVOX_INDEPENDENT
      for (int x = 0; x < size.x; ++x) step({x, y, z}, start + x);
    }
  }
  template <typename Step>
  static void each(Int3 size, const Step& step) {
    in_stretches(int64_t{size.y} * size.z, size.x,
                 [&](int64_t begin, int64_t end) { each_in(step, size, begin, end); });
  }

  template <typename Step>
  static std::array<double, Step::sums> sum(Int3 size, const Step& given) {
    std::vector<std::array<double, Step::sums>> slices(size.z);
    parallel_for(size.z, [&](int64_t z) {
      const Step step = given;
      for (Int3 voxel{0, 0, static_cast<int>(z)}; voxel.y < size.y; ++voxel.y) {
        float row[Step::sums] = {};
        for (voxel.x = 0; voxel.x < size.x; ++voxel.x) step(voxel, static_cast<int>(offset_of(voxel, size)), row);
        for (int k = 0; k < Step::sums; ++k) slices[z][k] += row[k];
      }
    });
    std::array<double, Step::sums> total{};
    for (const auto& slice : slices) std::ranges::transform(total, slice, total.begin(), std::plus());
    return total;
  }

  static std::vector<double> dots(const float* rows, int64_t row_count, const float* vector, int64_t length) {
    constexpr int64_t piece = 16384;
    const int64_t pieces = divide_up(length, piece);
    std::vector<double> parts(row_count * pieces), totals(row_count);
    parallel_for(std::ssize(parts), [&](int64_t k) {
      const int64_t start = k % pieces * piece;
      parts[k] = dot_of(rows + k / pieces * length + start, vector + start, std::min(piece, length - start));
    });
    for (size_t k = 0; k < parts.size(); ++k) totals[k / pieces] += parts[k];
    return totals;
  }

  static void map_axis(const float* in, Int3 size, int volumes, int axis, BandView band, bool adds, float* out) {
    const int64_t run = stride_of(axis, size), inputs = size[axis], blocks = volumes * size.product() / (run * inputs);
    if (axis == 0) {
      constexpr int64_t rows = 128;
      return parallel_for(divide_up(blocks, rows), [&](int64_t k) {
        map_rows(in, size.x, {k * rows, std::min(blocks, (k + 1) * rows)}, band, adds, out);
      });
    }
    in_stretches(blocks * band.outputs, run, [&](int64_t begin, int64_t end) {
      for (int64_t k = begin; k < end; ++k) {
        map_run(in + k / band.outputs * inputs * run, run, band, static_cast<int>(k % band.outputs), adds,
                out + k * run);
      }
    });
  }

  static void filter(const float* in, Int3 size, const std::array<Taps, 3>& filters, int periodic_axis,
                     float* /*scratch*/, float* out) {
    std::vector<float> scratch;
    convolve(in, size, filters, periodic_axis, spline_padding, scratch, out);
  }
};

std::unique_ptr<FieldEngine> open_field_engine(const FieldProblem& problem, const Admit& admit) {
  return std::make_unique<FieldEngineOn<FieldLoops>>(FieldLoops{}, problem, admit);
}

}  // namespace twinvox::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace twinvox::cpu {

HWY_EXPORT(open_field_engine);

std::unique_ptr<FieldOperations> make_field_operations() {
  struct Operations final : FieldOperations {
    std::unique_ptr<FieldEngine> open(const FieldProblem& problem, const Admit& admit) override {
      return HWY_DYNAMIC_DISPATCH(open_field_engine)(problem, admit);
    }
  };
  return std::make_unique<Operations>();
}

}  // namespace twinvox::cpu
#endif
