#include <algorithm>
#include <atomic>

#include "core/page_buffer.h"
#include "core/parallel.h"
#include "cpu/backend.h"
#include "cpu/convolve.h"
#include "cpu/dwi/series_kernels.h"

namespace twinvox::cpu {
namespace {

/// What it takes to work on one volume.
struct Bench {
  explicit Bench(const CentredGrid& grid)
      : observed(grid.voxels()),
        coefficients(padded(grid.size).product()),
        shifts(grid.voxels()),
        rendered(grid.voxels()),
        compared(grid.voxels()) {}

  std::vector<float> observed, coefficients, shifts, rendered, across, scratch;
  std::vector<std::uint8_t> compared;
};

class Engine final : public SeriesEngine {
 public:
  explicit Engine(const SeriesView& series)
      : series_(series), grid_(series.grid), working_(std::ssize(series.samples)) {
    // Threads beyond the benches share the slices of a volume, so that scratch stays a fraction of the series.
    constexpr int64_t volumes_per_bench = 20;
    benches_.resize(std::min<int64_t>(thread_count(), divide_up(series.volumes, volumes_per_bench)), Bench(grid_));
  }

  std::vector<std::uint8_t> correct(const Correction& correction, const ReplacedSlices& replaced_slices) override {
    correction_ = correction;
    replaced_slices_ = &replaced_slices;
    std::vector<std::uint8_t> missed(grid_.voxels());
    on_benches(series_.volumes, [&](int64_t n, Bench& bench) {
      const Resampling resampling =
          prefiltered(n, prepared(n, bench), correction.acquired_prefilters(), periodic_axis(n), bench);
      if (!correction.slice_warps.empty()) return correct_columns(resampling, working(n), missed.data());
      each_slice([&](int z) { correct_slice(resampling, z, working(n), missed.data()); });
    });
    return missed;
  }

  GroupMeans group_means(std::span<const int> groups, std::span<const int64_t> voxels) override {
    GroupMeans group_means{std::vector<float>((std::ranges::max(groups) + 1) * grid_.voxels()), {}};
    fill_unseen(series_, correction_, groups, working_.data(), group_means.means);
    for (int64_t n = 0; n < series_.volumes; ++n) {
      for (const int64_t voxel : voxels) group_means.samples.push_back(working(n)[voxel]);
    }
    return group_means;
  }

  void mix(std::span<const float> weights) override {
    mix_volumes(series_, correction_.reach, weights, working_.data());
  }

  std::vector<float> compare(int terms) override {
    const int64_t per_slice = product_count(terms);
    std::vector<float> products(series_.volumes * grid_.size.z * per_slice);
    on_benches(series_.volumes, [&](int64_t n, Bench& bench) {
      const Resampling resampling = ready_to_render(n, bench);
      const bool by_slice = !correction_.slice_warps.empty();
      bench.across.resize(by_slice ? grid_.voxels() : 0);
      each_slice([&](int z) {
        render_on(bench, resampling, z);
        if (by_slice) render_across(resampling, bench.shifts.data(), bench.compared.data(), z, bench.across.data());
      });
      const ComparedVolume volume{correction_.smooths() ? prepared(n, bench) : series_.volume(n).data(),
                                  bench.rendered.data(), bench.shifts.data(), bench.compared.data(),
                                  by_slice ? bench.across.data() : nullptr};
      each_slice([&](int z) {
        sum_slice_products(grid_, resampling.warp_at(z), volume, z, terms,
                           &products[(n * grid_.size.z + z) * per_slice]);
      });
    });
    return products;
  }

  ReplacedSlices render(std::span<const SliceId> slices) override {
    ReplacedSlices rendered;
    std::vector<int64_t> volumes;
    for (const SliceId& id : slices) {
      rendered[id].resize(grid_.slice_voxels());
      if (volumes.empty() || volumes.back() != id.volume) volumes.push_back(id.volume);
    }
    on_benches(std::ssize(volumes), [&](int64_t task, Bench& bench) {
      const Resampling resampling = ready_to_render(volumes[task], bench);
      for (auto& [id, samples] : replaced_slices_of(rendered, volumes[task])) {
        render_on(bench, resampling, static_cast<int>(id.slice));
        std::copy_n(&bench.rendered[id.slice * grid_.slice_voxels()], samples.size(), samples.begin());
      }
    });
    return rendered;
  }

  void read(Range volumes, std::span<float> samples) override {
    parallel_for(volumes.size(), [&](int64_t k) {
      std::copy_n(working(volumes.begin + k), grid_.voxels(), &samples[k * grid_.voxels()]);
    });
  }

 private:
  float* working(int64_t n) const { return working_.data() + n * grid_.voxels(); }
  int periodic_axis(int64_t n) const { return correction_.periodic ? correction_.warps[n].axis : -1; }

  void on_benches(int64_t tasks, const std::function<void(int64_t, Bench&)>& task) {
    std::atomic<int64_t> next = 0;
    parallel_for(std::ssize(benches_), [&](int64_t bench) {
      for (int64_t index = next++; index < tasks; index = next++) task(index, benches_[bench]);
    });
  }

  void each_slice(const std::function<void(int)>& task) const {
    parallel_for(grid_.size.z, [&](int64_t z) { task(static_cast<int>(z)); });
  }

  /// The acquired volume, with its slices replaced, and smoothed.
  const float* prepared(int64_t n, Bench& bench) const {
    const auto replaced_slices = replaced_slices_of(*replaced_slices_, n);
    if (replaced_slices.empty() && !correction_.smooths()) return series_.volume(n).data();
    float* volume = bench.observed.data();
    std::ranges::copy(series_.volume(n), volume);
    for (const auto& [id, samples] : replaced_slices)
      std::ranges::copy(samples, volume + id.slice * grid_.slice_voxels());
    if (correction_.smooths()) convolve(volume, grid_.size, correction_.smoothing, -1, 0, bench.scratch, volume);
    return volume;
  }

  Resampling prefiltered(int64_t n, const float* volume, const std::array<Taps, 3>& filters, int periodic,
                         Bench& bench) const {
    convolve(volume, grid_.size, filters, periodic, spline_padding, bench.scratch, bench.coefficients.data());
    return {series_, correction_, n, bench.coefficients.data()};
  }

  Resampling ready_to_render(int64_t n, Bench& bench) const {
    invert_lines({series_, correction_, n, nullptr}, bench.shifts.data());
    const Taps& taps = correction_.interpolator.prefilter;
    return prefiltered(n, working(n), {taps, taps, taps}, -1, bench);
  }

  static void render_on(Bench& bench, const Resampling& resampling, int z) {
    render_slice(resampling, bench.shifts.data(), z, bench.rendered.data(), bench.compared.data());
  }

  SeriesView series_;
  CentredGrid grid_;
  PageBuffer working_;
  std::vector<Bench> benches_;
  Correction correction_;
  const ReplacedSlices* replaced_slices_ = nullptr;
};

class Operations final : public DwiOperations {
 public:
  std::unique_ptr<SeriesEngine> open(const SeriesView& series, int64_t /*device_bytes*/) override {
    return std::make_unique<Engine>(series);
  }
};

}  // namespace

std::unique_ptr<DwiOperations> make_dwi_operations() { return std::make_unique<Operations>(); }

}  // namespace twinvox::cpu
