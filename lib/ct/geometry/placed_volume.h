#pragma once

#include "ct/geometry/field_of_view.h"
#include "ct/preprocess/scan.h"

namespace twinvox::ct {

/// A volume that just holds the field of view, with at most one of these set.
struct VolumeFit {
  std::optional<Size3> size;
  std::optional<Vec3> spacing;
};

/// What every method of reconstruction is told about its volume.
struct VolumeSettings {
  Grid volume;
  std::optional<PatientPosition> position;  ///< With one, the volume is given and written in the patient's frame.
  bool calibrate = false;
  std::optional<VolumeFit> fit;  ///< Replaces `volume`.
  bool mask = false;             ///< Voxels outside the field of view become air.
  std::optional<double> water;   ///< Its attenuation, for a result in Hounsfield units.
  /// Whether the same voxels are stored with their third axis along the rotation axis. Unset, they are if the output
  /// `prefers_axial`, or if the scan does and the user has not chosen the axes.
  std::optional<bool> axial;
  bool prefers_axial = false, has_chosen_axes = false;
};

/// A volume's grid and the geometry that it is reconstructed with. Calibration may change both.
class PlacedVolume {
 public:
  /// With `half_fan`, a full scan need see each point from one side only.
  PlacedVolume(Scan& scan, const VolumeSettings& settings, bool half_fan, Findings& findings);

  /// Until the calibration is known, the geometry has the axis in the detector's middle. That gives as many slices as
  /// the true one, and a rough geometry that misses the detector then does no harm.
  bool is_provisional() const { return settings_.calibrate && !is_calibrated_; }
  /// For Operation::prepare(). A fit that may be worse than none is an InputError.
  void calibrate(const Context& context, Findings& findings);
  /// Takes the geometry that some process has found.
  void adopt_calibration(const Store& store);

  const Geometry& geometry() const { return corrected_ ? *corrected_ : scan_.geometry(); }
  const Grid& grid() const { return grid_; }
  /// The same voxels, before they were made axial.
  const Grid& given_grid() const { return settings_.volume; }
  Grid in_gantry(const Grid& grid) const { return moved(grid, to_gantry_); }

  bool changes_values() const { return settings_.mask || settings_.water; }
  /// Masks and scales consecutive voxels of a box of grid(), starting `offset` voxels into it.
  void change_values(const Box& box, int64_t offset, std::span<float> voxels) const;

 private:
  void fit_to_geometry();
  void order_axes();

  Scan& scan_;
  VolumeSettings settings_;
  bool half_fan_, is_axial_, is_calibrated_ = false;
  Affine to_gantry_;
  Grid grid_;
  std::optional<Geometry> corrected_;
  std::optional<SeenRegion> seen_;
};

/// Adds what was found only once the run had started to its findings, and says it.
void announce_late(const Findings& late, Findings& findings, Monitor& monitor);

}  // namespace twinvox::ct
