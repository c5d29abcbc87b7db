#include <fmt/core.h>

#include "core/error.h"
#include "core/parallel.h"
#include "core/text.h"
#include "ct/calibrate/calibration.h"
#include "ct/fdk/reconstruct.h"
#include "ct/geometry/seen_region.h"
#include "io/scanner/geometry_xml.h"
#include "jobs/calibrate_job.h"
#include "jobs/ct_jobs.h"
#include "jobs/fdk_page.h"

namespace twinvox {
namespace {

constexpr double fdk_tolerance = 1e-4;

/// Counts slices from the start of a slab.
class SlabMonitor final : public Monitor {
 public:
  SlabMonitor(Monitor& monitor, int64_t first) : Monitor(monitor), monitor_(monitor), first_(first) {}

  void advance(double units) override { monitor_.advance(units); }
  void finished(Range slices) override { monitor_.finished({slices.begin - first_, slices.end - first_}); }
  void add_seconds(const std::string& stage, double seconds) override { monitor_.add_seconds(stage, seconds); }

 private:
  Monitor& monitor_;
  int64_t first_;
};

/// The whole volume, or one slab of it as an image of its own.
class FdkJob : public ImageJob {
 public:
  explicit FdkJob(const FdkRequest& request)
      : request_(request),
        projections_(request.projections, outline_),
        to_gantry_(projections_.to_gantry(request.position, outline_.findings)) {
    if (request.calibrate) {
      outline_.findings.corrects_first_release = true;
      ct::check_calibratable(projections_.geometry(), projections_.grid());
      pose_provisionally();
    } else {
      pose(projections_.geometry(), request.options, outline_.findings);
    }
    if (request.slabs.count > problem_->slices())
      throw InputError("the volume has only {} slices; ask for no more slabs than that", problem_->slices());
    if (is_slab()) {
      slices_ = slices_of(request.slabs.number);
      declare_output({.path = slab_file(request.output.path, request.slabs), .like = request.output.like},
                     grid_of(request_.volume, slices_), fdk_tolerance);
    } else {
      slices_ = {0, problem_->slices()};
      declare_output(request.output, request_.volume, fdk_tolerance);
      if (!request.page.empty()) outline_.outputs.push_back({request.page});
    }
    outline_.units = slices_.size();
    outline_.share_granule = slices_.size() >= 256 ? 64 : slices_.size() >= 64 ? 16 : 1;
    outline_.findings.details["views"] = problem_->views();
    outline_.findings.details["voxels"] = grid().samples();
  }

  std::uint32_t checksum(const Workspace& workspace, Range units) const override {
    return checksum_of_planes(workspace, units, problem_->slice_axis());
  }

  void compute(Backend& backend, Range units, const Workspace& workspace, const Limits& limits,
               Monitor& monitor) override {
    const Source& views = projections_.views(workspace);
    if (request_.calibrate) adopt_calibration(workspace);
    const Range slices{slices_.begin + units.begin, slices_.begin + units.end};
    const ct::FdkPlan plan = ct::plan_fdk(*problem_, views, slices, backend, limits, request_.wishes);
    if (plan.shrank_to_fit_device) monitor.shrank_to_fit_device();
    monitor.note(fmt::format("Volume: {} voxels, {} slices and {} views at a time", to_text(grid().size),
                             plan.slabs.front().size(), plan.capacity.batch_views));
    const ImageWriter volume = writer(workspace);
    const auto write = [&](Box box, int64_t offset, std::span<const float> voxels) {
      std::vector<float> finished;
      if (mask_ || request_.water) voxels = finished = masked_and_scaled(box, offset, voxels);
      Range& along = box[problem_->slice_axis()];
      along = {along.begin - slices_.begin, along.end - slices_.begin};
      volume.write(box, offset, voxels);
    };
    SlabMonitor within_slab(monitor, slices_.begin);
    ct::reconstruct(*problem_, views, plan, backend, write, within_slab);
  }

 protected:
  Range slices_of(int64_t slab) const {
    return {(slab - 1) * problem_->slices() / request_.slabs.count, slab * problem_->slices() / request_.slabs.count};
  }

  Grid grid_of(const Grid& whole, Range slices) const {
    return part_of(whole, planes_of(whole.size, slices, problem_->slice_axis()));
  }

  /// Returns what that geometry gives to say.
  Findings adopt_calibration(const Workspace& workspace) {
    Findings findings;
    pose(read_geometry(calibrated_in(workspace)), request_.options, findings);
    replace_grid(grid_of(request_.volume, slices_));
    findings.details["voxels"] = grid().samples();
    return findings;
  }

  void check_inputs(const Workspace& workspace, Monitor& monitor) override {
    // If each slab read every row, more machines would save no time.
    projections_.check(workspace, monitor,
                       is_slab() && !request_.calibrate
                           ? std::optional(problem_->rows_behind(problem_->slab(slices_).measured_rows))
                           : std::nullopt);
    if (const auto warning = projections_.warning_of_width(); warning && request_.options.ramp.pad == 0)
      monitor.warn(*warning);
  }

  void study_inputs(const Workspace& workspace, Monitor& monitor) override {
    if (!request_.calibrate) return;
    Findings& all = outline_.findings;
    const ct::Geometry found =
        calibrated(projections_.geometry(), projections_.views(workspace), Distrust::refuses, monitor, all);
    write_atomically(calibrated_in(workspace), geometry_xml(found));
    const Findings late = adopt_calibration(workspace);
    for (const std::string& note : late.notes) monitor.note(all.notes.emplace_back(note));
    for (const std::string& warning : late.warnings) monitor.warn(all.warnings.emplace_back(warning));
    for (const auto& [name, value] : late.details) all.details[name] = value;
  }

  FdkRequest request_;
  std::optional<ct::FdkProblem> problem_;

 private:
  bool is_slab() const { return request_.slabs.number > 0; }

  ct::SeenRegion seen_region(const ct::Geometry& geometry) const {
    return {geometry, projections_.grid(), request_.options.redundancy.displaced != ct::DisplacedWeights::none};
  }

  Grid volume_for(const ct::Geometry& geometry) const {
    return request_.fit ? seen_region(geometry).grid(request_.fit->size, request_.fit->spacing, transposed(to_gantry_))
                        : request_.volume;
  }

  void pose(const ct::Geometry& geometry, const ct::FdkOptions& options, Findings& findings) {
    request_.volume = volume_for(geometry);
    if (request_.mask) mask_ = seen_region(geometry);
    check_grid(request_.volume, "the output " + request_.output.path.string());
    problem_.emplace(geometry, projections_.grid(), rotated(request_.volume, to_gantry_), options, findings);
  }

  /// Calibration leaves the number of slices alone, so they are counted as if the axis were in the detector's middle.
  /// A guess that misses the detector then does no harm.
  void pose_provisionally() {
    const ct::Geometry& rough = projections_.geometry();
    const Grid& detector = projections_.grid();
    const double middle = ct::column_position(detector, static_cast<double>(detector.size[0] - 1) / 2);
    const auto map = rough.views.front().pixel_map(Grid{});
    const double axis = map.u({}) / map.w({});
    ct::FdkOptions options = request_.options;
    options.redundancy.displaced = ct::DisplacedWeights::none;
    Findings premature;
    pose(ct::corrected(rough, {axis - middle}), options, premature);
  }

  Grid grid_in(const Workspace& workspace) const override {
    if (!request_.calibrate || !exists(calibrated_in(workspace))) return grid();
    return grid_of(volume_for(read_geometry(calibrated_in(workspace))), slices_);
  }

  std::vector<float> masked_and_scaled(const Box& box, int64_t offset, std::span<const float> voxels) const {
    std::vector<float> values(voxels.begin(), voxels.end());
    for (int64_t at = 0; mask_ && at < std::ssize(values); ++at) {
      const int64_t line = (offset + at) / box[0].size();
      const Size3 index{box[0].begin + (offset + at) % box[0].size(), box[1].begin + line % box[1].size(),
                        box[2].begin + line / box[1].size()};
      if (!mask_->contains(to_gantry_ * request_.volume.position(to_vector(index)))) values[at] = 0;
    }
    if (const std::optional<double> water = request_.water)
      for (float& value : values) value = static_cast<float>(1000 * (value / *water - 1));
    return values;
  }

  void describe(const SampleReader& read, const Workspace& workspace) override {
    if (request_.page.empty() || is_slab()) return;
    write_atomically(workspace.staged(request_.page),
                     fdk_page(request_.output, rotated(grid(), to_gantry_), read, projections_.grid(),
                              problem_->redundancy(), outline_.findings));
  }

  Projections projections_;
  Mat3 to_gantry_;
  Range slices_;
  std::optional<ct::SeenRegion> mask_;
};

/// Makes the volume from its slabs, which are the units. It stands for the reconstruction, and has the same inputs.
class JoinJob final : public FdkJob {
 public:
  explicit JoinJob(const FdkRequest& request) : FdkJob(request) {
    outline_.units = request.slabs.count;
    outline_.share_granule = 1;
  }

  std::uint32_t checksum(const Workspace& workspace, Range units) const override {
    return FdkJob::checksum(workspace, {slices_of(units.begin + 1).begin, slices_of(units.end).end});
  }

  void compute(Backend& /*backend*/, Range units, const Workspace& workspace, const Limits& /*limits*/,
               Monitor& monitor) override {
    if (needs_calibration()) adopt_calibration(workspace);
    const ImageWriter volume = writer(workspace);
    for (int64_t unit = units.begin; unit < units.end; ++unit) {
      const HostStage stage(monitor, "write");
      const ImageStack slab({open_slab(unit + 1)});
      const Size3& size = slab.grid().size;
      const Box box = problem_->box(slices_of(unit + 1));
      const std::vector<Range> bands = split({0, size[1] * size[2]}, divide_up(mebibyte / 2, size[0]));
      parallel_for(std::ssize(bands), [&](int64_t band) {
        std::vector<float> voxels(bands[band].size() * size[0]);
        slab.read<float>(0, bands[band], voxels);
        volume.write(box, bands[band].begin * size[0], voxels);
      });
      monitor.advance(1);
      monitor.finished({unit, unit + 1});
    }
  }

 private:
  StoredImage open_slab(int64_t number) const {
    const Path path = slab_file(request_.output.path, {number, request_.slabs.count});
    const std::string remedy = fmt::format("run the command with --slab {}/{}", number, request_.slabs.count);
    if (!exists(path)) throw InputError("{} is missing; {}", path.string(), remedy);
    StoredImage slab = require_image(path);
    const Grid wanted = grid_of(request_.volume, slices_of(number));
    const auto is_misplaced = [&](const Vec3& index) {
      return norm(slab.grid.position(index) - wanted.position(index)) > 1e-3 * norm(wanted.spacing);
    };
    if (slab.decode || slab.grid.size != wanted.size || is_misplaced({}) || is_misplaced(to_vector(wanted.size)))
      throw InputError("{} is no slab of this volume; {}", path.string(), remedy);
    return slab;
  }

  /// For the grid, or for the page.
  bool needs_calibration() const { return request_.calibrate && (request_.fit || !request_.page.empty()); }

  void check_inputs(const Workspace& workspace, Monitor& monitor) override {
    if (needs_calibration()) FdkJob::check_inputs(workspace, monitor);
  }

  void study_inputs(const Workspace& workspace, Monitor& monitor) override {
    if (needs_calibration()) FdkJob::study_inputs(workspace, monitor);
    for (int64_t number = 1; number <= request_.slabs.count; ++number) open_slab(number);
  }
};

}  // namespace

std::unique_ptr<Job> make_job(const FdkRequest& request) {
  if (request.slabs.count > 0 && request.slabs.number == 0) return std::make_unique<JoinJob>(request);
  return std::make_unique<FdkJob>(request);
}

}  // namespace twinvox
