#pragma once

#include <twinvox/image.h>

// Cone-beam CT, in RTK's frame: the rotation axis is y. Angles are in degrees, and lengths in any one unit.

namespace twinvox::v1 {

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

/// The rays of a scan: a detector, and where it and the source are in each view.
class TWINVOX_EXPORT Geometry {
 public:
  /// The first two axes of `detector` are columns and rows; its third is not used.
  Geometry(std::span<const View> views, const Grid& detector);
  /// As 'twinvox geometry' makes it, with the options of "orbit". The third size of `detector` counts the views.
  /// `angles`, one for each, replace the even steps.
  static Geometry circular(const Grid& detector, const Options& orbit, std::span<const double> angles = {});
  /// For each view, as in ASTRA: the source or the direction of parallel rays, the detector's middle, and the steps to
  /// the next column and row. The frame may be any.
  static Geometry from_vectors(std::span<const std::array<double, 12>> vectors, std::int64_t columns, std::int64_t rows,
                               bool is_parallel);
  /// RTK's XML, which says nothing of the pixels.
  static Geometry from_rtk(const std::string& path, const Grid& detector);
  /// From what state() gave, in this release or an earlier one.
  static Geometry from_state(std::span<const double> state);

  /// All of it, to the last digit, for storing.
  std::vector<double> state() const;
  /// Its third size counts the views.
  Grid detector() const;
  bool is_parallel() const;
  /// As from_vectors() takes them, in the frame of the volume. A cylindrical detector has none.
  std::vector<std::array<double, 12>> vectors() const;
  /// A grid whose third axis runs along the rotation axis, centred on the origin. If `size` or `spacing` is left at
  /// zero, it is chosen and the grid placed to just hold the field of view, as --fit does.
  Grid volume_grid(const std::array<std::int64_t, 3>& size = {}, const std::array<double, 3>& spacing = {}) const;

  [[nodiscard]] Geometry subset(std::span<const std::int64_t> views) const;
  [[nodiscard]] Geometry with_detector(const Grid& detector) const;
  /// --patient-position: volumes are in the patient's frame (LPS), not the gantry's.
  [[nodiscard]] Geometry with_patient_position(PatientPosition position) const;

 private:
  Geometry() = default;
  friend Hidden;
  struct Values;
  std::shared_ptr<const Values> values_;
};

/// Projections with their geometry, and what is to be done to their pixels. Each call reads them anew.
class TWINVOX_EXPORT Scan {
 public:
  /// The axes of `projections` are columns, rows and views, and the geometry places them. They are line integrals
  /// unless the options of "corrections" give "i0" or "flat".
  Scan(const Image& projections, const Geometry& geometry, const Options& corrections = {});
  /// A scanner's own file, or else a folder or a file of images. It takes the options of "reading" and "corrections".
  static Scan read(const std::string& path, const Options& options = {});

  /// That of the line integrals, and so after any cropping and binning.
  Geometry geometry() const;
  /// With other rays, such as calibrate() finds, for either the stored pixels or those of geometry().
  [[nodiscard]] Scan with_geometry(const Geometry& geometry) const;
  /// With these on top of its own.
  [[nodiscard]] Scan with_corrections(const Options& corrections) const;
  Report line_integrals(const Output& projections, const RunOptions& run = {}) const;

 private:
  Scan() = default;
  friend Hidden;
  struct Values;
  std::shared_ptr<const Values> values_;
};

class TWINVOX_EXPORT Calibration {
 public:
  /// Scan::geometry(), corrected. For projections in memory it keeps their pixels, whatever was cropped or binned.
  Geometry geometry() const;
  /// Its figures say what changed, and how sure that is.
  Report report() const;

 private:
  Calibration() = default;
  friend Hidden;
  struct Values;
  std::shared_ptr<const Values> values_;
};

// The commands of these names. Each takes its own options, and those of "corrections" on top of the scan's.

TWINVOX_EXPORT Calibration calibrate(const Scan& scan, const Options& options = {}, const RunOptions& run = {});
TWINVOX_EXPORT Report fdk(const Scan& scan, const Grid& grid, const Output& volume, const Options& options = {},
                          const RunOptions& run = {});
TWINVOX_EXPORT Report sart(const Scan& scan, const Grid& grid, const Output& volume, const Options& options = {},
                           const RunOptions& run = {});
TWINVOX_EXPORT Report cg(const Scan& scan, const Grid& grid, const Output& volume, const Options& options = {},
                         const RunOptions& run = {});
TWINVOX_EXPORT Report mbir(const Scan& scan, const Grid& grid, const Output& volume, const Options& options = {},
                           const RunOptions& run = {});

enum class ProjectorModel { joseph, footprint };

/// A linear map from volumes to projections, and its exact transpose. Any thread may call. Each volume of an input
/// gives one of the output, and a value that is not finite spreads through the result.
class TWINVOX_EXPORT Projector {
 public:
  Projector(const Geometry& geometry, const Grid& grid, ProjectorModel model = ProjectorModel::joseph);

  /// Only the size of an input's own grid counts.
  Report project(const Image& volumes, const Output& projections, const RunOptions& run = {}) const;
  Report backproject(const Image& projections, const Output& volumes, const RunOptions& run = {}) const;

 private:
  friend Hidden;
  struct Values;
  std::shared_ptr<const Values> values_;
};

}  // namespace twinvox::v1
