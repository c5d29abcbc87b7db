#include "ct/geometry/placed_volume.h"

#include "ct/calibrate/calibrate.h"

namespace twinvox::ct {

PlacedVolume::PlacedVolume(Scan& scan, const VolumeSettings& settings, bool half_fan, Findings& findings)
    : scan_(scan), settings_(settings), half_fan_(half_fan), to_gantry_(scan.to_gantry(settings.position, findings)) {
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
}

void PlacedVolume::calibrate(const Context& context, Findings& findings) {
  calibrate_into_store(scan_, PoorFit::refuses, context, findings);
  adopt_calibration(context.store);
}

void PlacedVolume::adopt_calibration(const Store& store) {
  corrected_ = calibrated_geometry(scan_, store);
  is_calibrated_ = true;
  fit_to_geometry();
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
  for (int64_t at = 0; settings_.mask && at < std::ssize(voxels); ++at) {
    const int64_t line = (offset + at) / box[0].size();
    const Size3 index{box[0].begin + (offset + at) % box[0].size(), box[1].begin + line % box[1].size(),
                      box[2].begin + line / box[1].size()};
    if (!seen_->contains(to_gantry_(grid().position(to_vector(index))))) voxels[at] = 0;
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
