#include <algorithm>
#include <optional>

#include "cuda/backend.h"
#include "cuda/convolve.h"
#include "cuda/dwi/across_volumes.cuh"
#include "cuda/dwi/series_plan.h"
#include "cuda/dwi/slice_products.cuh"
#include "cuda/resources.h"

namespace twinvox::cuda {
namespace {

constexpr const char* reserving = "allocating for the series";
constexpr const char* copying = "copying volumes";

/// A whole series, on the device or else on the host. Copies with cudaMemcpyDefault reach it in both places.
class SeriesStore : NonCopyable {
 public:
  /// With `content`, which must outlive the store, it is only read.
  SeriesStore(Device& device, std::int64_t floats, bool on_device, const float* content) : device_(device) {
    const char* stage = "storing the series";
    if (on_device) {
      data_ = resident_.emplace(device, floats, stage).data();
      if (content != nullptr) resident_->upload({content, static_cast<size_t>(floats)}, stage);
      return;
    }
    data_ = content != nullptr ? const_cast<float*>(content) : pages_.emplace(floats).data();
    // Every iteration moves the series across the bus, so pinning pays. It works without, too.
    pinned_ = cudaHostRegister(data_, floats * sizeof(float), cudaHostRegisterDefault) == cudaSuccess;
    if (!pinned_) cudaGetLastError();
  }
  ~SeriesStore() {
    cudaStreamSynchronize(device_.stream());
    if (pinned_) cudaHostUnregister(data_);
  }

  float* data() const { return data_; }

 private:
  Device& device_;
  std::optional<DeviceArray<float>> resident_;
  std::optional<PageBuffer> pages_;
  float* data_ = nullptr;
  bool pinned_ = false;
};

class Engine final : public SeriesEngine {
 public:
  Engine(Device& device, const SeriesView& series, const SeriesPlan& plan)
      : device_(device),
        grid_(series.grid),
        volumes_(series.volumes),
        voxels_(grid_.voxels()),
        streams_(!plan.working_stays || !plan.acquired_stays),
        batches_(split({0, volumes_}, plan.batch)),
        runs_(split({0, voxels_}, plan.scratch_floats / volumes_)),
        distance_(device, series.mask_distance, reserving),
        missed_(device, voxels_, reserving),
        compared_(device, plan.batch * voxels_, reserving),
        warps_(device, volumes_, reserving),
        groups_(device, volumes_, reserving),
        wanted_(device, samples_per_pick, reserving),
        picked_(device, volumes_ * samples_per_pick, reserving),
        weights_(device, volumes_ * volumes_, reserving),
        products_(device, plan.batch * grid_.size.z * product_count(max_field_terms), reserving),
        observed_(device, plan.batch * voxels_, reserving),
        first_(device, plan.scratch_floats, reserving),
        second_(device, plan.scratch_floats, reserving),
        coefficients_(device, plan.scratch_floats, reserving),
        acquired_(device, volumes_ * voxels_, plan.acquired_stays, series.samples.data()),
        working_(device, volumes_ * voxels_, plan.working_stays, nullptr) {
    if (!series.field.empty()) field_.emplace(device, series.field, reserving);
    if (series.field_changes) field_changes_.emplace(device, 2 * voxels_, reserving);
    if (series.moves_within) {
      slice_warps_.emplace(device, volumes_ * grid_.size.z, reserving);
      columns_.emplace(device, plan.batch * voxels_ * column_scratch, reserving);
    }
  }

  std::vector<std::uint8_t> correct(const Correction& correction, const ReplacedSlices& replaced_slices) override {
    device_.bind();
    correction_ = correction;
    replaced_slices_ = &replaced_slices;
    warps_.upload(correction.warps, copying);
    if (by_slice()) slice_warps_.value().upload(correction.slice_warps, copying);
    if (!correction.field_changes.empty()) field_changes_.value().upload(correction.field_changes, copying);
    device_.check(cudaMemsetAsync(missed_.data(), 0, voxels_, device_.stream()), copying);
    for (const Range volumes : batches_) {
      observe(volumes, true);
      convolve(volumes, observed_.data(), correction.acquired_prefilters(), correction.periodic, spline_padding,
               coefficients_.data());
      float* working = working_.data() + volumes.begin * voxels_;
      if (by_slice()) {
        if (correction.is_guided) copy(working, volumes.size() * voxels_, first_.data());
        launch_on_voxels(device_, "correcting slices", grid_.slice_voxels(), volumes.size(), correct_each_column,
                         batch(volumes), basis(), correction.reach, correction.periodic, correction.wrapped_is_missed,
                         correction.is_guided, coefficients_.data(), columns_->data(), first_.data(), missed_.data());
      } else {
        launch_on_voxels(device_, "correcting volumes", voxels_, volumes.size(), correct_voxels, batch(volumes),
                         basis(), correction.reach, correction.periodic, correction.wrapped_is_missed,
                         coefficients_.data(), first_.data(), missed_.data());
      }
      copy(first_.data(), volumes.size() * voxels_, working);
    }
    std::vector<std::uint8_t> missed(voxels_);
    missed_.download(missed, copying);
    return missed;
  }

  GroupMeans group_means(std::span<const int> groups, std::span<const int64_t> voxels) override {
    const int group_count = std::ranges::max(groups) + 1;
    GroupMeans group_means{std::vector<float>(group_count * voxels_), std::vector<float>(volumes_ * voxels.size())};
    groups_.upload(groups, copying);
    for (const Range run : runs_) {
      load_run(run);
      launch_on_voxels(device_, "averaging shells", run.size(), group_count, fill_voxels, batch({0, volumes_}),
                       static_cast<int>(run.begin), run.size(), groups_.data(), first_.data(), second_.data());
      store_run(run, first_.data());
      copy_rows(second_.data(), run.size(), run.size(), group_count, &group_means.means[run.begin], voxels_);
      const auto place = [&](int64_t voxel) { return std::ranges::lower_bound(voxels, voxel) - voxels.begin(); };
      for (const Range part : split({place(run.begin), place(run.end)}, samples_per_pick)) {
        wanted_.upload(voxels.subspan(part.begin, part.size()), copying);
        launch_on_voxels(device_, "sampling voxels", part.size(), volumes_, pick_voxels, run, first_.data(),
                         wanted_.data(), part.size(), picked_.data());
        copy_rows(picked_.data(), part.size(), part.size(), volumes_, &group_means.samples[part.begin],
                  std::ssize(voxels));
      }
    }
    device_.synchronize(copying);
    return group_means;
  }

  void mix(std::span<const float> weights) override {
    weights_.upload(weights, copying);
    for (const Range run : runs_) {
      load_run(run);
      launch_on_voxels(device_, "predicting volumes", run.size(), divide_up(volumes_, mixed_rows), mix_voxels,
                       static_cast<int>(volumes_), run.size(), weights_.data(), first_.data(), second_.data());
      store_run(run, second_.data());
    }
  }

  std::vector<float> compare(int terms) override {
    const int64_t per_volume = int64_t{grid_.size.z} * product_count(terms);
    std::vector<float> products(volumes_ * per_volume);
    for (const Range volumes : batches_) {
      observe(volumes, correction_.smooths());
      ComparedVolume first = rendered(volumes);
      if (by_slice()) {
        launch_on_voxels(device_, "differentiating predictions", voxels_, volumes.size(), render_voxels_across,
                         batch(volumes), basis(), coefficients_.data(), first.shifts, first.compared, columns_->data());
        first.across = columns_->data();
      }
      with_field_terms(terms, [&]<int known>() {
        const dim3 blocks(grid_.size.z, volumes.size());
        sum_slice<known><<<blocks, voxel_threads, 0, device_.stream()>>>(batch(volumes), first, products_.data());
      });
      device_.launched("comparing volumes");
      copy(products_.data(), volumes.size() * per_volume, &products[volumes.begin * per_volume]);
    }
    device_.synchronize(copying);
    return products;
  }

  ReplacedSlices render(std::span<const SliceId> slices) override {
    const int64_t slice_voxels = grid_.slice_voxels();
    ReplacedSlices replaced_slices;
    int64_t ready = -1;
    const float* volume = nullptr;
    for (const SliceId& id : slices) {
      if (id.volume != ready) volume = rendered({id.volume, id.volume + 1}).rendered;
      ready = id.volume;
      replaced_slices[id].resize(slice_voxels);
      copy(volume + id.slice * slice_voxels, slice_voxels, replaced_slices[id].data());
    }
    device_.synchronize(copying);
    return replaced_slices;
  }

  void read(Range volumes, std::span<float> samples) override {
    copy(working_.data() + volumes.begin * voxels_, volumes.size() * voxels_, samples.data());
    device_.launched(copying);  // Shows the supervisor that the device is alive while the outputs are written.
    device_.synchronize(copying);
  }

  bool streams() const override { return streams_; }

 private:
  bool by_slice() const { return !correction_.slice_warps.empty(); }
  const SplineBasis& basis() const { return correction_.interpolator.basis; }

  Batch batch(Range volumes) const {
    return {grid_,
            static_cast<int>(volumes.size()),
            warps_.data() + volumes.begin,
            distance_.data(),
            correction_.susceptibility(field_ ? field_->data() : nullptr,
                                       field_changes_ ? field_changes_->data() : nullptr),
            by_slice() ? slice_warps_->data() + volumes.begin * grid_.size.z : nullptr};
  }

  void copy(const float* from, int64_t count, float* to) const {
    device_.check(cudaMemcpyAsync(to, from, count * sizeof(float), cudaMemcpyDefault, device_.stream()), copying);
  }
  void copy_rows(const float* from, int64_t from_pitch, int64_t count, int64_t rows, float* to,
                 int64_t to_pitch) const {
    device_.check(cudaMemcpy2DAsync(to, to_pitch * sizeof(float), from, from_pitch * sizeof(float),
                                    count * sizeof(float), rows, cudaMemcpyDefault, device_.stream()),
                  copying);
  }
  void load_run(Range run) const {
    copy_rows(working_.data() + run.begin, voxels_, run.size(), volumes_, first_.data(), run.size());
  }
  void store_run(Range run, const float* from) const {
    copy_rows(from, run.size(), run.size(), volumes_, working_.data() + run.begin, voxels_);
  }

  /// Through the two scratch buffers, so `in` may be the second.
  void convolve(Range volumes, const float* in, const std::array<Taps, 3>& filters, bool periodic, int padding,
                float* out) {
    cuda::convolve(device_, in, grid_.size, static_cast<int>(volumes.size()), filters, -1,
                   periodic ? batch(volumes).warps : nullptr, padding, {first_.data(), second_.data(), out});
  }

  /// Brings acquired volumes to `observed_`.
  void observe(Range volumes, bool replaces_and_smooths) {
    copy(acquired_.data() + volumes.begin * voxels_, volumes.size() * voxels_, observed_.data());
    if (!replaces_and_smooths) return;
    for (int64_t n = volumes.begin; n < volumes.end; ++n) {
      for (const auto& [id, samples] : replaced_slices_of(*replaced_slices_, n)) {
        const int64_t start = (n - volumes.begin) * voxels_ + id.slice * grid_.slice_voxels();
        copy(samples.data(), std::ssize(samples), observed_.data() + start);
      }
    }
    if (correction_.smooths()) convolve(volumes, observed_.data(), correction_.smoothing, false, 0, observed_.data());
  }

  ComparedVolume rendered(Range volumes) {
    copy(working_.data() + volumes.begin * voxels_, volumes.size() * voxels_, second_.data());
    const Taps& taps = correction_.interpolator.prefilter;
    convolve(volumes, second_.data(), {taps, taps, taps}, false, spline_padding, coefficients_.data());
    const int64_t most_lines = voxels_ / std::min({grid_.size.x, grid_.size.y, grid_.size.z});
    launch_on_voxels(device_, "inverting displacements", most_lines, volumes.size(), invert_each_line, batch(volumes),
                     first_.data());
    launch_on_voxels(device_, "distorting predictions", voxels_, volumes.size(), render_voxels, batch(volumes), basis(),
                     coefficients_.data(), first_.data(), second_.data(), compared_.data());
    return {observed_.data(), second_.data(), first_.data(), compared_.data()};
  }

  Device& device_;
  CentredGrid grid_;
  int64_t volumes_, voxels_;
  bool streams_;
  std::vector<Range> batches_, runs_;
  Correction correction_;
  const ReplacedSlices* replaced_slices_ = nullptr;

  DeviceArray<std::uint8_t> distance_, missed_, compared_;
  DeviceArray<EpiWarp> warps_;
  DeviceArray<int> groups_;
  DeviceArray<int64_t> wanted_;
  DeviceArray<float> picked_, weights_, products_, observed_, first_, second_, coefficients_;
  std::optional<DeviceArray<float>> field_, field_changes_, columns_;
  std::optional<DeviceArray<EpiWarp>> slice_warps_;
  SeriesStore acquired_, working_;
};

class Operations final : public DwiOperations {
 public:
  explicit Operations(Device& device) : device_(device) {}

  std::unique_ptr<SeriesEngine> open(const SeriesView& series, int64_t device_bytes) override {
    device_.bind();
    return std::make_unique<Engine>(device_, series, SeriesPlan(series, device_bytes));
  }

 private:
  Device& device_;
};

}  // namespace

std::unique_ptr<DwiOperations> make_dwi_operations(Device& device) { return std::make_unique<Operations>(device); }

}  // namespace twinvox::cuda
