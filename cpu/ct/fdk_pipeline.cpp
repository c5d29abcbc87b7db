#include "cpu/ct/fdk_pipeline.h"

#include <atomic>
#include <optional>

#include "core/monitor.h"
#include "core/page_buffer.h"
#include "core/parallel.h"
#include "core/pool.h"
#include "cpu/ct/fourier.h"

namespace twinvox::cpu {
namespace {

int loaders(const FdkCapacity& capacity) { return std::min(capacity.threads, capacity.batch_views); }

int64_t loader_floats(const ViewFilter& filter, const FdkCapacity& capacity) {
  return filter_scratch_floats(filter) + (capacity.measured_rows + int64_t{1}) * filter.row.measured_columns;
}

class CpuFdkPipeline final : public FdkPipeline {
 public:
  CpuFdkPipeline(const ViewFilter& filter, const FdkCapacity& capacity)
      : filter_(filter),
        capacity_(capacity),
        layout_(filter.filtered_columns, capacity.filtered_rows),
        filtered_(layout_.floats(held_views(capacity))),
        slabs_(capacity.slab_buffers * capacity.slab_voxels),
        scratch_(loaders(capacity), [this] { return std::make_unique<PageBuffer>(loader_floats(filter_, capacity_)); }),
        views_(held_views(capacity)) {
    if (capacity.gridding != nullptr) fourier_.emplace(*capacity.gridding, capacity.threads);
  }

  void begin_slab(const Slab& slab, int buffer) override {
    slab_ = slab;
    voxels_ = voxels_of(buffer);
    kept_views_ = 0;
    if (fourier_ && !slab.filtered_rows.empty()) return;
    const std::vector<Range> parts = split({0, slab.voxels()}, max_read_voxels);
    parallel_for(std::ssize(parts), [&](int64_t i) { std::fill_n(voxels_ + parts[i].begin, parts[i].size(), 0.0F); });
  }

  void load_view(int slot, const ViewTerms& terms, const FillView& fill) override {
    const auto scratch = scratch_.borrow();
    float* staged = scratch->data() + filter_scratch_floats(filter_);
    const size_t columns = filter_.row.measured_columns;
    fill({staged, columns}, {staged + columns, columns * slab_.measured_rows.size()});
    const Stopwatch clock;
    (is_thin() ? filter_view_by_rows : filter_view)(filter_, slab_, terms.cosine, staged, scratch->data(), layout_,
                                                    filtered_.data() + layout_.view_offset(kept_views_ + slot));
    views_[kept_views_ + slot] = terms;
    filter_seconds_ += clock.seconds() / loaders(capacity_);
  }

  void add_batch(int views) override {
    if (fourier_) {
      kept_views_ += views;
      return;
    }
    const Stopwatch clock;
    (is_thin() ? backproject_slices : backproject)(slab_, std::span(views_).first(views), layout_, filtered_.data(),
                                                   voxels_);
    backproject_seconds_ += clock.seconds();
  }

  void end_slab() override {
    if (kept_views_ == 0) return;
    const Stopwatch clock;
    fourier_->backproject(slab_, views_, layout_, filtered_.data(), voxels_);
    backproject_seconds_ += clock.seconds();
  }

  void wait_for_slab(int /*buffer*/) override {}

  void read_slab(int buffer, Range voxels, const std::function<void(std::span<const float>)>& use) override {
    use({voxels_of(buffer) + voxels.begin, static_cast<size_t>(voxels.size())});
  }

  FdkSeconds seconds() override { return {filter_seconds_, backproject_seconds_}; }

 private:
  bool is_thin() const { return capacity_.has_few_slices && !fourier_; }
  float* voxels_of(int buffer) const { return slabs_.data() + buffer * capacity_.slab_voxels; }

  const ViewFilter& filter_;
  FdkCapacity capacity_;
  ColumnLayout layout_;
  PageBuffer filtered_;
  PageBuffer slabs_;
  Pool<PageBuffer> scratch_;
  std::vector<ViewTerms> views_;
  std::optional<FourierBackprojector> fourier_;
  int kept_views_ = 0;  // For the Fourier method.
  Slab slab_;
  float* voxels_ = nullptr;
  std::atomic<double> filter_seconds_ = 0;
  double backproject_seconds_ = 0;
};

}  // namespace

Memory fdk_pipeline_memory(const ViewFilter& filter, const FdkCapacity& capacity) {
  const ColumnLayout layout(filter.filtered_columns, capacity.filtered_rows);
  const int64_t fourier =
      capacity.gridding != nullptr ? FourierBackprojector::host_bytes(*capacity.gridding, capacity.threads) : 0;
  return {.host = fourier + 4 * (layout.floats(held_views(capacity)) + capacity.slab_buffers * capacity.slab_voxels +
                                 loaders(capacity) * loader_floats(filter, capacity))};
}

std::unique_ptr<FdkPipeline> make_fdk_pipeline(const ViewFilter& filter, const FdkCapacity& capacity) {
  return std::make_unique<CpuFdkPipeline>(filter, capacity);
}

}  // namespace twinvox::cpu
