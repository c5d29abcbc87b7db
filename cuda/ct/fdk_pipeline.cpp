#include "cuda/ct/fdk_pipeline.h"

#include <optional>
#include <utility>

#include "core/pool.h"
#include "core/text.h"
#include "cuda/ct/fourier.h"
#include "cuda/ct/view_corrector.h"
#include "cuda/resources.h"

namespace twinvox::cuda {
namespace {

constexpr const char* allocating = "allocating memory";

int64_t staged_floats(const ViewFilter& filter, int64_t measured_rows) {
  return (measured_rows + 1) * filter.row.measured_columns;
}

/// What is uploaded of a view: its weights, and its measured rows or else the stored ones behind them.
int64_t sent_floats(const ViewFilter& filter, const FdkCapacity& capacity, int64_t rows) {
  if (capacity.correction == nullptr) return staged_floats(filter, rows);
  return filter.row.measured_columns + divide_up(rows * capacity.correction->row_bytes(), 4);
}

int64_t most_sent_floats(const ViewFilter& filter, const FdkCapacity& capacity) {
  return sent_floats(filter, capacity, capacity.correction == nullptr ? capacity.measured_rows : capacity.stored_rows);
}

int64_t corrected_floats(const ViewFilter& filter, const FdkCapacity& capacity) {
  return capacity.correction == nullptr ? 0 : capacity.batch_views * staged_floats(filter, capacity.measured_rows);
}

int64_t filtered_floats(const ViewFilter& filter, const FdkCapacity& capacity) {
  return held_views(capacity) * FilteredLayout(filter.filtered_columns, capacity.filtered_rows).view_stride();
}

// Pinning is slow, so the rings are just long enough to keep the threads that fill and drain them busy.
int upload_buffers(const ViewFilter& filter, const FdkCapacity& capacity) {
  constexpr int64_t ring_bytes = 128 * mebibyte;
  const int64_t affordable = ring_bytes / (4 * most_sent_floats(filter, capacity));
  return static_cast<int>(std::clamp<int64_t>(affordable, 2, std::min(capacity.threads, capacity.batch_views) + 2));
}

int64_t download_floats(const FdkCapacity& capacity) {
  return std::min(capacity.slab_voxels, FdkPipeline::max_read_voxels);
}

/// While the GPU works on one batch of views, host threads upload the next and download the last slab.
class CudaFdkPipeline final : public FdkPipeline, public ResidentFdk {
 public:
  CudaFdkPipeline(Device& device, const ViewFilter& filter, const FdkCapacity& capacity)
      : device_(device),
        filter_(filter),
        capacity_(capacity),
        filter_kernel_(device, filter),
        slabs_(device, capacity.slab_buffers * capacity.slab_voxels, allocating),
        staged_(device, 2 * batch_floats(), allocating),
        corrected_(device, corrected_floats(filter, capacity), allocating),
        filtered_(device, filtered_floats(filter, capacity), allocating),
        device_views_(device, capacity.batch_views, allocating),
        views_(capacity.batch_views),
        uploads_(device),
        downloads_(device),
        uploaded_(device),
        batches_{Batch(device), Batch(device), Batch(device)},
        slab_done_{Event(device), Event(device)},
        upload_ring_(upload_buffers(filter, capacity),
                     [this] { return std::make_unique<Staging>(device_, most_sent_floats(filter_, capacity_)); }),
        download_ring_(capacity.threads,
                       [this] { return std::make_unique<Staging>(device_, download_floats(capacity_)); }) {
    if (capacity.correction != nullptr) corrector_.emplace(device, capacity);
    if (capacity.gridding != nullptr) fourier_.emplace(device, capacity);
  }

  // Copies may still be on their way from buffers that are about to be freed.
  ~CudaFdkPipeline() override { cudaStreamSynchronize(uploads_.get()); }

  void begin_slab(const Slab& slab, int buffer) override {
    slab_ = slab;
    buffer_ = buffer;
    added_views_ = 0;
    device_.check(cudaMemsetAsync(voxels_of(buffer), 0, 4 * slab.voxels(), device_.stream()), "backproject");
  }

  void load_view(int slot, const ViewTerms& terms, const FillView& fill) override {
    const char* stage = "upload";
    device_.bind();
    const auto staging = upload_ring_.borrow();
    staging->copied.wait(stage);
    const size_t columns = filter_.row.measured_columns;
    const int64_t floats = sent_view_floats();
    fill({staging->data(), columns}, {staging->data() + columns, floats - columns});
    device_.check(cudaMemcpyAsync(staged_batch() + slot * floats, staging->data(), 4 * floats, cudaMemcpyHostToDevice,
                                  uploads_.get()),
                  stage);
    staging->copied.record(uploads_.get(), stage);
    views_[slot] = terms;
  }

  void add_batch(int views) override {
    cudaStream_t stream = device_.stream();
    const std::span<const ViewTerms> terms = std::span(views_).first(views);
    Batch& batch = batches_[batch_count_ % batches_.size()];
    collect_times(batch);
    uploaded_.record(uploads_.get(), "upload");
    device_views_.upload(terms, "upload");
    uploaded_.hold(stream, "upload");

    batch.started.record(stream, "filter");
    const FilteredLayout layout(filter_.filtered_columns, static_cast<int>(slab_.filtered_rows.size()));
    filter_kernel_.launch(slab_, device_views_.data(), views, corrected_batch(views),
                          filtered_.data() + std::ssize(kept_views_) * layout.view_stride());
    batch.filtered.record(stream, "filter");
    if (!fourier_) {
      backproject(device_, slab_, terms, device_views_.data(), layout, filtered_.data(), voxels_of(buffer_));
    } else {
      kept_views_.insert(kept_views_.end(), terms.begin(), terms.end());
      if (std::ssize(kept_views_) == held_views(capacity_))
        fourier_->backproject(slab_, std::exchange(kept_views_, {}), layout, filtered_.data(), voxels_of(buffer_));
    }
    batch.added.record(stream, "backproject");
    batch.is_timed = true;

    // The next views go where the batch before this one was.
    if (batch_count_ > 0) batches_[(batch_count_ - 1) % batches_.size()].filtered.wait("filter");
    ++batch_count_;
  }

  void end_slab() override { slab_done_[buffer_].record(device_.stream(), "backproject"); }

  void wait_for_slab(int buffer) override {
    device_.bind();
    slab_done_[buffer].wait("backproject");
  }

  void read_slab(int buffer, Range voxels, const std::function<void(std::span<const float>)>& use) override {
    const char* stage = "download";
    device_.bind();
    const auto staging = download_ring_.borrow();
    device_.check(cudaMemcpyAsync(staging->data(), voxels_of(buffer) + voxels.begin, 4 * voxels.size(),
                                  cudaMemcpyDeviceToHost, downloads_.get()),
                  stage);
    staging->copied.record(downloads_.get(), stage);
    staging->copied.wait(stage);
    use({staging->data(), static_cast<size_t>(voxels.size())});
  }

  FdkSeconds seconds() override {
    for (Batch& batch : batches_) collect_times(batch);
    return seconds_;
  }

  ResidentFdk* resident() override { return this; }

  void load_views(std::span<const ViewTerms> terms, std::span<const float> weights, const float* rows,
                  int64_t view_floats) override {
    const int64_t columns = filter_.row.measured_columns, floats = sent_view_floats(), views = std::ssize(terms);
    device_.copy_runs({weights.data(), columns}, {staged_batch(), floats}, views, columns, uploads_.get(), "upload");
    device_.copy_runs({rows, view_floats}, {staged_batch() + columns, floats}, views, floats - columns, uploads_.get(),
                      "upload");
    std::ranges::copy(terms, views_.begin());
  }

  void copy_slab(int buffer, int64_t runs, int64_t run_voxels, int64_t pitch, float* voxels) override {
    const char* stage = "download";
    device_.bind();
    device_.copy_runs({voxels_of(buffer), run_voxels}, {voxels, pitch}, runs, run_voxels, downloads_.get(), stage);
    device_.check(cudaStreamSynchronize(downloads_.get()), stage);
  }

 private:
  struct Batch {
    explicit Batch(const Device& device) : started(device), filtered(device), added(device) {}
    Event started, filtered, added;
    bool is_timed = false;
  };

  int64_t batch_floats() const { return capacity_.batch_views * most_sent_floats(filter_, capacity_); }
  float* staged_batch() const { return staged_.data() + batch_count_ % 2 * batch_floats(); }
  int64_t sent_view_floats() const {
    const Range rows = corrector_ ? capacity_.correction->stored_rows(slab_.measured_rows) : slab_.measured_rows;
    return sent_floats(filter_, capacity_, rows.size());
  }

  /// Queues what turns the uploaded batch into weights and line integrals, and says where those will be.
  const float* corrected_batch(int views) {
    if (!corrector_) return staged_batch();
    const int columns = filter_.row.measured_columns;
    const int64_t stride = staged_floats(filter_, slab_.measured_rows.size());
    if (added_views_ == 0) corrector_->begin_rows(slab_.measured_rows);
    device_.copy_runs({staged_batch(), sent_view_floats()}, {corrected_.data(), stride}, views, columns,
                      device_.stream(), "filter");
    corrector_->launch({added_views_, added_views_ + views}, staged_batch() + columns, sent_view_floats(),
                       {corrected_.data() + columns, stride, slab_.measured_rows, columns});
    added_views_ += views;
    return corrected_.data();
  }

  float* voxels_of(int buffer) const { return slabs_.data() + buffer * capacity_.slab_voxels; }

  void collect_times(Batch& batch) {
    if (!std::exchange(batch.is_timed, false)) return;
    batch.added.wait("backproject");
    seconds_.filter += batch.filtered.seconds_since(batch.started);
    seconds_.backproject += batch.added.seconds_since(batch.filtered);
  }

  Device& device_;
  const ViewFilter& filter_;
  FdkCapacity capacity_;
  ViewFilterKernel filter_kernel_;
  DeviceArray<float> slabs_, staged_, corrected_, filtered_;
  std::optional<ViewCorrector> corrector_;
  DeviceArray<ViewTerms> device_views_;
  std::vector<ViewTerms> views_;
  std::optional<FourierBackprojector> fourier_;
  std::vector<ViewTerms> kept_views_;  // For the Fourier method.
  Stream uploads_, downloads_;
  Event uploaded_;
  std::array<Batch, 3> batches_;
  std::array<Event, 2> slab_done_;
  Pool<Staging> upload_ring_, download_ring_;
  Slab slab_;
  int buffer_ = 0;
  int64_t batch_count_ = 0, added_views_ = 0;
  FdkSeconds seconds_;
};

}  // namespace

Memory fdk_pipeline_memory(const Device& device, const ViewFilter& filter, const FdkCapacity& capacity) {
  const int64_t view_floats = most_sent_floats(filter, capacity);
  return {.host = 4 * (upload_buffers(filter, capacity) * view_floats + capacity.threads * download_floats(capacity)),
          .device = 4 * (capacity.slab_buffers * capacity.slab_voxels + 2 * view_floats * capacity.batch_views +
                         corrected_floats(filter, capacity) + filtered_floats(filter, capacity)) +
                    (capacity.correction != nullptr ? ViewCorrector::device_bytes(device, capacity) : 0) +
                    (capacity.gridding != nullptr ? FourierBackprojector::device_bytes(device, capacity) : 0) +
                    capacity.batch_views * int64_t{sizeof(ViewTerms)} + ViewFilterKernel::device_bytes(device, filter)};
}

std::unique_ptr<FdkPipeline> make_fdk_pipeline(Device& device, const ViewFilter& filter, const FdkCapacity& capacity) {
  return std::make_unique<CudaFdkPipeline>(device, filter, capacity);
}

}  // namespace twinvox::cuda
