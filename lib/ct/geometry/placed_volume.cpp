#include "ct/geometry/placed_volume.h"

#include "ct/calibrate/calibrate.h"
#include "ct/geometry/voxel_order.h"

namespace twinvox::ct {
namespace {

bool is_made_axial(const Scan& scan, const VolumeSettings& settings) {
  if (!settings.axial)
    return scan.turns_about_axis() && (settings.prefers_axial || (scan.is_axial() && !settings.has_chosen_axes));
  if (*settings.axial) scan.require_axis("--axial");
  return *settings.axial;
}

}  // namespace

PlacedVolume::PlacedVolume(Scan& scan, const VolumeSettings& settings, bool half_fan, Findings& findings)
    : scan_(scan),
      settings_(settings),
      half_fan_(half_fan),
      is_axial_(is_made_axial(scan, settings)),
      to_gantry_(scan.to_gantry(settings.position, findings)) {
  if (settings.fit) scan.require_axis("--fit");
  if (settings.mask) scan.require_axis("--fov-mask");
  if (settings.calibrate) {
    scan.require_axis("--calibrate");
    findings.corrects_first_release = true;
    check_calibratable(scan.geometry(), scan.grid());
    const PixelMap map = scan.geometry().views.front().pixel_map(Grid{});
    const double middle = column_position(scan.grid(), middle_index(scan.grid()).x);
    corrected_ = corrected(scan.geometry(), {map.u({}) / map.w({}) - middle});
  }
  fit_to_geometry();
  order_axes();
  if (is_axial_) findings.note("Axial: the volume's third axis runs along the rotation axis");
}

void PlacedVolume::calibrate(const Context& context, Findings& findings) {
  calibrate_into_store(scan_, PoorFit::refuses, context, findings);
  adopt_calibration(context.store);
}

void PlacedVolume::adopt_calibration(const Store& store) {
  corrected_ = calibrated_geometry(scan_, store);
  is_calibrated_ = true;
  fit_to_geometry();
  order_axes();
}

void PlacedVolume::order_axes() {
  grid_ = is_axial_ ? with_third_axis(given_grid(), axis_along_y(in_gantry(given_grid()))) : given_grid();
}

void PlacedVolume::fit_to_geometry() {
  if (!settings_.fit && !settings_.mask) return;
  seen_.emplace(geometry(), scan_.grid(), half_fan_);
  if (!settings_.fit) return;
  // The grid follows the axis, and otherwise lies as near to the axes of its own frame as it can.
  const Mat3 square = nearest_right_angles(to_gantry_.matrix);
  settings_.volume = moved(seen_->grid(settings_.fit->size, settings_.fit->spacing, transposed(square)),
                           rigid_inverse(to_gantry_) * Affine{square});
}

void PlacedVolume::change_values(const Box& box, int64_t offset, std::span<float> voxels) const {
  const Grid placed = in_gantry(grid());
  for (int64_t at = 0; settings_.mask && at < std::ssize(voxels);) {
    const int64_t line = (offset + at) / box[0].size(), first = box[0].begin + (offset + at) % box[0].size();
    const std::span<float> run = voxels.subspan(at, std::min(box[0].end - first, std::ssize(voxels) - at));
    const Size3 start{0, box[1].begin + line % box[1].size(), box[2].begin + line / box[1].size()};
    const Range kept =
        seen_->part_of_line(placed.position(to_vector(start)), placed.step(0), {first, first + std::ssize(run)});
    std::ranges::fill(run.first(kept.begin - first), 0.0F);
    std::ranges::fill(run.subspan(kept.end - first), 0.0F);
    at += std::ssize(run);
  }
  if (const std::optional<double> water = settings_.water)
    for (float& value : voxels) value = static_cast<float>(1000 * (value / *water - 1));
}

void announce_late(const Findings& late, Findings& findings, Monitor& monitor) {
  for (const std::string& note : late.notes) monitor.note(findings.notes.emplace_back(note));
  for (const std::string& warning : late.warnings) monitor.warn(findings.warnings.emplace_back(warning));
  for (const auto& [name, value] : late.details) findings.details[name] = value;
}

}  // namespace twinvox::ct
