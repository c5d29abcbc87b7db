#include <utility>

#include "backend/require_within.h"
#include "core/page_buffer.h"
#include "dwi/topup/restoration.h"
#include "io/fsl/field_files.h"
#include "io/fsl/scan_tables.h"
#include "jobs/field_levels.h"
#include "jobs/fsl_outputs.h"
#include "jobs/sequence.h"
#include "jobs/topup_jobs.h"

namespace twinvox {
namespace {

/// One unit: the output is a single compressed stream, and takes seconds.
class ApplyTopupJob final : public Job {
 public:
  explicit ApplyTopupJob(ApplyTopupRequest request)
      : request_(std::move(request)),
        series_(request_.series.begin(), request_.series.end()),
        field_(FieldFile::from_topup(request_.topup, series_.front())) {
    outline_.inputs = field_.files();
    outline_.inputs.push_back(request_.encodings);
    const std::vector<Encoding> table = read_phase_encodings(request_.encodings);
    for (size_t k = 0; k < series_.size(); ++k) add_series(series_[k], request_.rows[k], table);
    if (request_.restores) check_restorable();
    const bool rounds = request_.pixels < PixelType::float32;  // Which may go either way.
    add_image_outputs(outline_.outputs, request_.output_type, request_.base,
                      rounds ? Tolerance{.max_absolute = 1} : Tolerance{.relative_l2 = 1e-4});
    outline_.disk = request_.output_type.disk_for(volumes() * grid().voxels(), request_.pixels);
    outline_.findings.details = {{"volumes", volumes()}, {"voxels", grid().voxels()}};
  }

  const JobOutline& outline() const override { return outline_; }

  bool can_resume(const Workspace& workspace, const RangeSet& finished) const override {
    return can_resume_sequence(outline_, workspace, finished, [](int64_t) { return false; });
  }

  std::uint32_t checksum(const Workspace& workspace, Range units) const override {
    return checksum_of_sequence(outline_, workspace, units);
  }

  void prepare(const Workspace& /*workspace*/, const Limits& limits, Monitor& /*monitor*/) override {
    const int64_t held = std::ssize(series_) * volumes() + 2 * run_volumes() + 8;
    require_within(limits, {4 * held * grid().voxels(), 0}, "the series");
  }

  void preload() override {
    if (samples_) return;
    auto samples = std::make_unique<PageBuffer>(std::ssize(series_) * volumes() * grid().voxels());
    for (size_t k = 0; k < series_.size(); ++k) {
      const std::span own = volumes_in(*samples, k, {0, volumes()});
      series_[k].read(own);
      series_.front().header().reorient(own);
    }
    samples_ = std::move(samples);
  }

  void compute(Backend& backend, Range /*units*/, const Workspace& workspace, const Limits& limits,
               Monitor& monitor) override {
    {
      const HostStage stage(monitor, "read");
      preload();
    }
    // The series are corrected in place, so another attempt must read them again.
    const std::unique_ptr<PageBuffer> samples = std::move(samples_);
    const Unwarper unwarper(grid(), field_.read_hz(),
                            request_.interpolates_linearly ? linear_interpolator() : cubic_interpolator());
    FslWriter writer(workspace.staged(request_.base), request_.output_type,
                     series_.front().header().with_pixels(request_.pixels), volumes());
    for (const Range run : split({0, volumes()}, run_volumes())) {
      std::vector<std::span<float>> parts;
      for (size_t k = 0; k < series_.size(); ++k) {
        EpiWarp warp = warps_[k];
        if (request_.restores) warp.mm_per_hz = 0;
        parts.push_back(volumes_in(*samples, k, run));
        unwarper.unwarp(parts[k], std::vector(run.size(), warp), backend.dwi(), limits.memory.device, parts[k]);
      }
      const HostStage stage(monitor, "write");
      request_.restores ? restore_into_first(parts, unwarper) : average_into_first(parts);
      writer.append(parts.front());
      monitor.advance(static_cast<double>(run.size()) / volumes());
    }
    if (writer.clipped() > 0) {
      monitor.warn(fmt::format("{} values lay outside the range of --datatype and were clipped; float keeps them",
                               writer.clipped()));
    }
    monitor.finished({0, 1});
  }

  void finish(const Workspace& /*workspace*/, Monitor& /*monitor*/) override {}

 private:
  const CentredGrid& grid() const { return series_.front().grid(); }
  int64_t volumes() const { return series_.front().volumes(); }
  int64_t run_volumes() const { return std::min(volumes(), divide_up(int64_t{1} << 24, grid().voxels())); }

  std::span<float> volumes_in(const PageBuffer& samples, int64_t series, Range run) const {
    return {samples.data() + (series * volumes() + run.begin) * grid().voxels(),
            static_cast<size_t>(run.size() * grid().voxels())};
  }

  void add_series(const FslImage& series, int64_t row, const std::vector<Encoding>& table) {
    series.require_grid_of(series_.front());
    if (series.volumes() != volumes()) {
      throw InputError("{} has {} volumes and {} has {}; they are merged volume by volume, so correct them separately",
                       series_.front().name(), volumes(), series.name(), series.volumes());
    }
    if (row >= std::ssize(table)) {
      throw InputError("--inindex names row {}, but {} has {}; count its rows from 1", row + 1,
                       request_.encodings.string(), table.size());
    }
    const bool has_pose = row < std::ssize(field_.poses());
    if (!has_pose) {
      outline_.findings.warnings.push_back(
          fmt::format("--inindex names row {}, and {}_movpar.txt has {}; {} is taken to be unmoved", row + 1,
                      request_.topup, field_.poses().size(), series.name()));
    }
    scans_.push_back(table[row]);
    const Pose to_reference = has_pose ? rigid_inverse(field_.poses()[row]) : Pose();
    warps_.push_back(warps_of(std::span(&to_reference, 1), std::span(&table[row], 1), grid()).front());
    std::ranges::copy(series.files(), std::back_inserter(outline_.inputs));
  }

  void check_restorable() const {
    const auto [lowest, highest] = std::ranges::minmax(scans_, {}, &Encoding::readout);
    const auto [first, last] = std::ranges::minmax(scans_, {}, &Encoding::axis);
    if (lowest.readout < 0 && highest.readout > 0 && first.axis == last.axis) return;
    throw InputError(
        "least-squares restoration needs series of opposite phase encodings along one axis, and the rows of {} that "
        "--inindex names are not; add the reversed series, or pass --method=jac",
        request_.encodings.string());
  }

  static void average_into_first(const std::vector<std::span<float>>& parts) {
    for (size_t k = 1; k < parts.size(); ++k) {
      std::ranges::transform(parts[0], parts[k], parts[0].begin(),
                             [&](float mean, float value) { return mean + (value - mean) / (k + 1); });
    }
  }

  void restore_into_first(const std::vector<std::span<float>>& parts, const Unwarper& unwarper) const {
    const int axis = scans_.front().axis;
    std::vector<std::vector<float>> displacements;
    std::vector<DistortedVolumes> recorded;
    for (size_t k = 0; k < parts.size(); ++k) {
      std::vector<float>& voxels = displacements.emplace_back(unwarper.displacement_mm(warps_[k]));
      for (float& displacement : voxels) displacement /= grid().step(axis);
      recorded.push_back({parts[k], voxels});
    }
    std::ranges::copy(restored(grid(), axis, recorded, usual_restoration_lambda), parts[0].begin());
  }

  ApplyTopupRequest request_;
  std::vector<FslImage> series_;
  FieldFile field_;
  std::vector<Encoding> scans_;
  std::vector<EpiWarp> warps_;
  std::unique_ptr<PageBuffer> samples_;
  JobOutline outline_;
};

}  // namespace

std::unique_ptr<Job> make_job(ApplyTopupRequest request) { return std::make_unique<ApplyTopupJob>(std::move(request)); }

}  // namespace twinvox
