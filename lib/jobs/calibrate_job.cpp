#include "jobs/calibrate_job.h"

#include "core/error.h"
#include "ct/calibrate/calibration.h"
#include "ct/fdk/reconstruct.h"
#include "ct/geometry/seen_region.h"
#include "io/scanner/geometry_xml.h"
#include "report/preview.h"

namespace twinvox {
namespace {

/// The fit is made while preparing; the one unit is the sheet.
class CalibrateJob final : public Job {
 public:
  explicit CalibrateJob(const CalibrateRequest& request)
      : request_(request), projections_(request.projections, outline_) {
    ct::check_calibratable(projections_.geometry(), projections_.grid());
    outline_.outputs.push_back({request.output});
    if (request.sheet.empty()) return;
    check_preview_name(request.sheet);
    outline_.outputs.push_back({request.sheet});
  }

  const JobOutline& outline() const override { return outline_; }
  bool can_resume(const Workspace& /*workspace*/, const RangeSet& /*finished*/) const override { return false; }
  std::uint32_t checksum(const Workspace& /*workspace*/, Range /*units*/) const override { return 0; }

  void prepare(const Workspace& workspace, const Limits& /*limits*/, Monitor& monitor) override {
    projections_.check(workspace, monitor);
    const ct::Geometry found =
        calibrated(projections_.geometry(), projections_.views(workspace), Distrust::warns, monitor, outline_.findings);
    const ct::Geometry stated = projections_.for_xml(found);
    write_atomically(calibrated_in(workspace), geometry_xml(found));
    write_atomically(workspace.staged(request_.output), geometry_xml(stated));
    const std::string name = request_.output.string();
    if (projections_.is_centred_unasked())
      monitor.note(fmt::format("The images start at 0, 0, so the offsets in {} also centre them", name));
    if (!projections_.implied_options().empty()) {
      monitor.warn(
          fmt::format("{} holds only the geometry; use it with -p, -r and{}", name, projections_.implied_options()));
    }
  }

  void compute(Backend& backend, Range units, const Workspace& workspace, const Limits& limits,
               Monitor& monitor) override {
    if (!request_.sheet.empty()) draw_sheet(backend, workspace, limits, monitor);
    monitor.advance(1);
    monitor.finished(units);
  }

  void finish(const Workspace& /*workspace*/, Monitor& /*monitor*/) override {}

 private:
  /// Three heights, each with the rough geometry and then with the axis 2 pixels left, as found, and 2 pixels right.
  void draw_sheet(Backend& backend, const Workspace& workspace, const Limits& limits, Monitor& monitor) {
    const Source& views = projections_.views(workspace);
    const ct::Geometry found = read_geometry(calibrated_in(workspace));
    const Grid whole = ct::SeenRegion(found, views.grid(), true).grid({}, {});
    const int64_t side = std::min<int64_t>(whole.size[0], 512), heights = whole.size[1] < 16 ? 1 : 3;
    const Vec3 size = to_vector(whole.size);
    const double voxel = whole.spacing.x * size.x / static_cast<double>(side), shift = 2 * views.grid().spacing.x;
    const std::array trials{projections_.geometry(), ct::corrected(found, {-shift}), found,
                            ct::corrected(found, {shift})};
    Panel sheet{std::ssize(trials) * side, heights * side};
    sheet.values.resize(sheet.width * sheet.height);
    for (int64_t row = 0; row < heights; ++row) {
      Grid slice = centred_grid({side, 1, side}, {voxel, voxel, voxel});
      const double height = static_cast<double>(row + 1) / static_cast<double>(heights + 1);
      slice.origin = slice.origin + whole.position({(size.x - 1) / 2, (size.y - 1) * height, (size.z - 1) / 2});
      for (int64_t column = 0; column < std::ssize(trials); ++column) {
        // Without an overlap there is nothing to reconstruct, and the panel stays empty.
        if (ct::Displacement(trials[column], views.grid(), ct::DisplacedWeights::basic, true, {}).has_no_overlap())
          continue;
        Findings ignored;
        const ct::FdkProblem problem(trials[column], views.grid(), slice, {}, ignored);
        const std::vector<float> values = ct::reconstruct(problem, views, backend, limits);
        for (int64_t line = 0; line < side; ++line)
          std::copy_n(&values[line * side], side, &sheet.values[(row * side + line) * sheet.width + column * side]);
        monitor.advance(0);
      }
    }
    write_panels({workspace.staged(request_.sheet)}, std::span(&sheet, 1));
  }

  CalibrateRequest request_;
  JobOutline outline_;
  Projections projections_;
};

}  // namespace

Path calibrated_in(const Workspace& workspace) { return workspace.scratch("calibrated.xml"); }

ct::Geometry calibrated(const ct::Geometry& rough, const Source& views, Distrust distrust, Monitor& monitor,
                        Findings& findings) {
  const HostStage stage(monitor, "calibrate");
  const ct::Calibration found = ct::calibrate(rough, views);
  ct::Geometry geometry = ct::corrected(rough, found.change);
  const double pixel = views.grid().spacing.x, offset_error = found.deviation.offset / pixel;
  monitor.note(fmt::format("Axis offset: changed by {:+.2f} +- {:.2f} pixels, to {:.4f} mm",
                           found.change.offset / pixel, offset_error, geometry.views.front().rtk().offset_x));
  monitor.note(found.fits_roll
                   ? fmt::format("Detector roll: changed by {:+.3f} +- {:.3f} degrees, to {:.3f}", found.change.roll,
                                 found.deviation.roll, std::remainder(geometry.views.front().rtk().in_plane, 360))
                   : "Detector roll: kept, as the detector has too few rows to show it");
  // Twice the printed errors must stay within 0.2 pixel and 0.1 degrees.
  const bool is_sure = found.agreement > 0.4 && offset_error < 0.1 && found.deviation.roll < 0.05;
  monitor.note(
      fmt::format("Confidence: {}; opposite rays correlate by {:.3f}", is_sure ? "high" : "low", found.agreement));
  findings.details.insert({{"offset_change_pixels", found.change.offset / pixel},
                           {"offset_error_pixels", offset_error},
                           {"roll_change_degrees", found.change.roll},
                           {"roll_error_degrees", found.deviation.roll},
                           {"opposite_ray_correlation", found.agreement},
                           {"confidence", std::string(is_sure ? "high" : "low")},
                           {"looks_reversed", found.looks_reversed}});
  // How far the fit may put the axis from its place, at the end of the detector.
  const double half_height = static_cast<double>(views.grid().size[1]) / 2 * views.grid().spacing.y / pixel;
  const double warning = std::hypot(offset_error, radians(found.deviation.roll) * half_height);
  if (distrust == Distrust::refuses && found.looks_reversed) {
    throw InputError(
        "the rotation direction looks reversed: opposite rays agree better with the angles negated. Negate them, or "
        "the --arc; to keep them, leave out --calibrate");
  }
  if (distrust == Distrust::refuses && !(found.agreement > 0.4 && warning < 0.5)) {
    throw InputError(
        "the calibration cannot be trusted: opposite rays correlate by {:.2f}, and the axis is uncertain by {:.1f} "
        "pixels. Against noise, try --binning; or judge the fit by 'twinvox calibrate --sheet', or leave out "
        "--calibrate",
        found.agreement, warning);
  }
  if (!is_sure) monitor.warn("the calibration is uncertain; judge it by the slices of 'twinvox calibrate --sheet'");
  if (found.looks_reversed) {
    monitor.warn(
        "the rotation direction looks reversed: opposite rays agree better with the angles negated. They were left "
        "as given; negate them, or the --arc");
  }
  return geometry;
}

std::unique_ptr<Job> make_job(const CalibrateRequest& request) { return std::make_unique<CalibrateJob>(request); }

}  // namespace twinvox
