// These loops wait on memory, so wider vectors gain nothing, and each instruction set is a copy of every step.
#undef HWY_DISABLED_TARGETS
#define HWY_DISABLED_TARGETS (HWY_SSSE3 | HWY_SSE4 | (HWY_AVX2 - 1))

#include <atomic>
#include <cstring>
#include <numeric>

#include "backend/loops.h"
#include "core/parallel.h"
#include "cpu/backend.h"
#include "cpu/convolve.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/loops.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace twinvox::cpu::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

/// A task has enough elements to be worth a thread's waking. Those of a sum are fixed, so that it repeats.
constexpr int64_t stepped_elements = 8192, summed_elements = 16384;

/// Runs `task` on stretches of the rows.
template <typename Task>
void in_stretches(int64_t rows, int64_t work_per_row, const Task& task) {
  const int64_t stretch = divide_up(stepped_elements, work_per_row);
  parallel_for(divide_up(rows, stretch), [&](int64_t k) { task(k * stretch, std::min(rows, (k + 1) * stretch)); });
}

/// One output of a band, for `run` lines that lie side by side.
HWY_INLINE void map_run(const float* in, int64_t run, const BandView& band, int output, bool adds, float* out) {
  const hn::CappedTag<float, HWY_MIN(8, HWY_LANES(float))> floats;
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

/// Along x, where rows must first be transposed to lie side by side.
void map_rows(const float* in, int inputs, Range rows, const BandView& band, bool adds, float* out) {
  constexpr int side = 16;  // The two vectors that map_run() takes at once.
  std::vector<float> across(int64_t{inputs} * side), mapped(int64_t{band.outputs} * side);
  for (int64_t first = rows.begin; first < rows.end; first += side) {
    const int64_t count = std::min<int64_t>(side, rows.end - first);
    for (int64_t row = 0; row < count; ++row) {
      for (int64_t x = 0; x < inputs; ++x) across[x * side + row] = in[(first + row) * inputs + x];
    }
    for (int64_t x = 0; x < band.outputs; ++x) map_run(across.data(), side, band, x, false, &mapped[x * side]);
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

// The steps are passed by value, so that the compiler knows that no store changes them.

template <typename Step>
HWY_FLATTEN void step_elements(const Step step, int64_t begin, int64_t end) {
  TWINVOX_INDEPENDENT
  for (int64_t at = begin; at < end; ++at) step(at);
}

template <typename Step>
HWY_FLATTEN double sum_elements(const Step step, int64_t begin, int64_t end) {
  constexpr int lanes = 8;  // Separate sums, which need not wait for each other.
  double sums[lanes] = {};
  for (; begin + lanes <= end; begin += lanes) {
    TWINVOX_KEEP_LOOP
    for (int k = 0; k < lanes; ++k) sums[k] += step(begin + k);
  }
  for (; begin < end; ++begin) sums[0] += step(begin);
  return std::accumulate(sums, sums + lanes, 0.0);
}

template <typename Step>
HWY_FLATTEN void step_rows(const Step step, Int3 size, int64_t begin, int64_t end) {
  for (auto row = static_cast<int>(begin); row < end; ++row) {
    const int y = row % size.y, z = row / size.y, start = row * size.x;
    TWINVOX_INDEPENDENT
    for (int x = 0; x < size.x; ++x) step({x, y, z}, start + x);
  }
}

template <typename Step>
HWY_FLATTEN void sum_slice(const Step step, Int3 size, int z, double* sums) {
  for (Int3 voxel{0, 0, z}; voxel.y < size.y; ++voxel.y) {
    float row[Step::sums] = {};
    for (voxel.x = 0; voxel.x < size.x; ++voxel.x) step(voxel, static_cast<int>(offset_of(voxel, size)), row);
    for (int k = 0; k < Step::sums; ++k) sums[k] += row[k];
  }
}

/// See maths/team.h.
struct VectorTeam {
  static constexpr int lanes = team_row;
  using Floats = float __attribute__((vector_size(4 * lanes)));
  using Stored = float __attribute__((vector_size(4 * lanes), aligned(4)));

  static int rank() { return 0; }
  static int size() { return 1; }
  static void sync() {}
  static Stored& at(float* first) { return *reinterpret_cast<Stored*>(first); }
  static Floats at(const float* first) { return *reinterpret_cast<const Stored*>(first); }
  static Floats counting_from(int first) { return static_cast<float>(first) + Floats{0, 1, 2, 3, 4, 5, 6, 7}; }
  static float dot(const float* a, const float* b, int first, int end) {
    Floats sums{};
    for (; first < end; first += lanes) sums += at(a + first) * at(b + first);
    return ((sums[0] + sums[4]) + (sums[2] + sums[6])) + ((sums[1] + sums[5]) + (sums[3] + sums[7]));
  }
};

template <typename Step>
HWY_FLATTEN void step_items(const Step step, int64_t count, std::atomic<int64_t>& next, float* own) {
  for (int64_t item = next++; item < count; item = next++) step(item, VectorTeam(), own);
}

/// Has `task(part, sums)` make each part's sums, and adds them up in an order that does not depend on the threads.
void sum_parts(int64_t parts, std::span<double> totals, const std::function<void(int64_t, double*)>& task) {
  std::vector<double> sums(parts * totals.size());
  parallel_for(parts, [&](int64_t part) { task(part, &sums[part * totals.size()]); });
  for (size_t k = 0; k < sums.size(); ++k) totals[k % totals.size()] += sums[k];
}

template <typename Step>
void run_step(const Loops::Extent& extent, const Step& step, std::span<double> totals) {
  const Int3 size = extent.size;
  if constexpr (TeamStep<Step>) {
    std::atomic<int64_t> next = 0;
    parallel_for(std::min<int64_t>(step.scratch.teams, extent.count), [&](int64_t team) {
      step_items(step, extent.count, next, step.scratch.data + team * step.scratch.floats);
    });
  } else if constexpr (SummedElementStep<Step>) {
    sum_parts(divide_up(extent.count, summed_elements), totals, [&](int64_t part, double* sum) {
      *sum = sum_elements(step, part * summed_elements, std::min(extent.count, (part + 1) * summed_elements));
    });
  } else if constexpr (ElementStep<Step>) {
    in_stretches(extent.count, 1, [&](int64_t begin, int64_t end) { step_elements(step, begin, end); });
  } else if constexpr (SummedVoxelStep<Step>) {
    sum_parts(size.z, totals, [&](int64_t z, double* sums) { sum_slice(step, size, static_cast<int>(z), sums); });
  } else {
    int64_t row_work = size.x;
    if constexpr (requires { Step::cost; }) row_work *= Step::cost;
    in_stretches(int64_t{size.y} * size.z, row_work,
                 [&](int64_t begin, int64_t end) { step_rows(step, size, begin, end); });
  }
}

class CpuLoops final : public Loops {
 public:
  void run(const Extent& extent, const AnyStep& any, std::span<double> totals) override {
    if (extent.count > 0) std::visit([&](const auto& step) { run_step(extent, step, totals); }, any);
  }

  bool is_on_host() const override { return true; }
  std::shared_ptr<void> allocate(int64_t bytes) override {
    return std::shared_ptr<std::byte[]>(new std::byte[bytes]());
  }
  void upload(std::span<const std::byte> from, void* to) override { std::memcpy(to, from.data(), from.size()); }
  void download(const void* from, std::span<std::byte> to) override { std::memcpy(to.data(), from, to.size()); }

  std::vector<double> dots(const float* rows, int64_t row_count, const float* vector, int64_t length) override {
    const int64_t pieces = divide_up(length, summed_elements);
    std::vector<double> parts(row_count * pieces), totals(row_count);
    parallel_for(std::ssize(parts), [&](int64_t k) {
      const int64_t start = k % pieces * summed_elements;
      parts[k] = dot_of(rows + k / pieces * length + start, vector + start, std::min(summed_elements, length - start));
    });
    for (size_t k = 0; k < parts.size(); ++k) totals[k / pieces] += parts[k];
    return totals;
  }

  void map_axis(const float* in, Int3 size, int volumes, int axis, BandView band, bool adds, float* out) override {
    const int64_t run = stride_of(axis, size), inputs = size[axis], blocks = volumes * size.product() / (run * inputs);
    if (axis == 0) {
      constexpr int64_t rows = 128;  // Of a task, which allocates its own scratch.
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

  void prefilter(const float* in, Int3 size, const std::array<Taps, 3>& filters, int periodic_axis, float* /*scratch*/,
                 float* out) override {
    std::vector<float> scratch;
    convolve(in, size, filters, periodic_axis, spline_padding, scratch, out);
  }
};

std::unique_ptr<Loops> make_loops() { return std::make_unique<CpuLoops>(); }

}  // namespace twinvox::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace twinvox::cpu {

HWY_EXPORT(make_loops);

std::unique_ptr<Loops> make_loops() { return HWY_DYNAMIC_DISPATCH(make_loops)(); }

}  // namespace twinvox::cpu
#endif
