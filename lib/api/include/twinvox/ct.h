#pragma once

#include <twinvox/run.h>

#include <array>
#include <span>

// Cone-beam CT, in RTK's frame: the rotation axis is y. Angles are in degrees, and lengths in any one unit.

namespace twinvox::v1 {

/// Where the samples of an array sit. The first axis is the fastest in memory.
struct Grid {
  std::array<std::int64_t, 3> size{1, 1, 1};
  std::array<double, 3> spacing{1, 1, 1};
  std::array<double, 3> origin{};                              ///< The centre of the first sample.
  std::array<double, 9> direction{1, 0, 0, 0, 1, 0, 0, 0, 1};  ///< Row by row; each column is an axis.
};

/// A grid whose middle lies at zero.
TWINVOX_EXPORT Grid centred_grid(const std::array<std::int64_t, 3>& size, const std::array<double, 3>& spacing);

/// The source and a flat detector for one projection, as in RTK's geometry files.
struct View {
  double gantry_angle = 0;
  double source_to_isocentre = 0;
  double source_to_detector = 0;  ///< Zero for a parallel beam.
  double projection_offset_x = 0, projection_offset_y = 0;
  double source_offset_x = 0, source_offset_y = 0;
  double out_of_plane_angle = 0, in_plane_angle = 0;
};

/// Head or feet first, and supine or prone.
enum class PatientPosition { hfs, hfp, ffs, ffp };

/// The defaults are those of 'twinvox fdk'. Each function returns a changed copy.
class TWINVOX_EXPORT FdkOptions {
 public:
  /// --hann and --hannY: cut-offs as fractions of the Nyquist frequency; 0 is no window.
  [[nodiscard]] FdkOptions with_hann(double along_rows, double across_rows) const;
  /// --pad: extends truncated rows by this fraction of their length.
  [[nodiscard]] FdkOptions with_padding(double fraction) const;
  /// False is --nodisplaced.
  [[nodiscard]] FdkOptions with_displaced_weights(bool apply) const;
  /// --short: the gap between views from which Parker weights apply; 361 turns them off.
  [[nodiscard]] FdkOptions with_short_scan_gap(double degrees) const;
  /// --patient-position: the volume's grid is in the patient's frame (LPS), not the gantry's.
  [[nodiscard]] FdkOptions with_patient_position(PatientPosition position) const;

 private:
  friend Hidden;
  struct Values;
  std::shared_ptr<const Values> values_;
};

/// Reconstructs line integrals by FDK into `volume`, which must have the size of `grid`.
/// The axes of `detector` are columns, rows and views. After an exception `volume` may be partly written.
TWINVOX_EXPORT Report reconstruct(std::span<const View> views, const Grid& detector, std::span<const float> projections,
                                  const Grid& grid, std::span<float> volume, const FdkOptions& options = {},
                                  const RunOptions& run = {});

}  // namespace twinvox::v1
