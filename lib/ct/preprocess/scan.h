#pragma once

#include "ct/geometry/gantry_frame.h"
#include "ct/preprocess/line_integrals.h"
#include "ct/preprocess/upright_views.h"
#include "operation/operation.h"

namespace twinvox {
struct FlatField;
}

namespace twinvox::ct {

class CorrectedCounts;
class MendedViews;
class RetrievedViews;
struct RawViews;

/// Views that evenly share an arc, whose end is left out.
struct SimpleOrbit {
  RtkView first;
  double arc = 360;
};

/// What is known of a scan besides its pixels, and what is to be done to them.
struct ScanSettings {
  Geometry geometry;
  std::optional<SimpleOrbit> orbit;  ///< In place of the geometry.
  std::string geometry_name;         ///< For messages.
  std::optional<PatientPosition> usual_position;
  StoredValues values = StoredValues::reals;
  bool is_finite = false;  ///< Whether every pixel is known to be, as integers are.
  bool is_axial = false;  ///< Whether its volumes are stored in slices across the axis, unless the user says otherwise.
  Illumination beam;
  const FlatField* flat_field = nullptr;  ///< It must hold its images by the time that pixels are read.
  /// If the stored pixels are uint16, this may give them as such, which halves what goes to a GPU.
  std::function<void(int64_t view, Range rows, std::span<uint16_t> counts)> read_counts;
  Preprocessing steps;
  FaultSearch faults;
};

/// A scan as the CT operations take it: line integrals, with a geometry of the same length in the gantry's frame.
class Scan {
 public:
  enum class Rows { across_axis, as_stored };

  /// Reads no pixels. `stored` must outlive this.
  Scan(const Source& stored, ScanSettings settings, Rows rows, Findings& findings);
  ~Scan();

  const Geometry& geometry() const { return upright_ ? upright_->geometry() : geometry_; }
  const std::string& geometry_name() const { return settings_.geometry_name; }
  const Grid& grid() const { return unmended_views().grid(); }
  /// The same before any transposing, which is what as_stored() goes with.
  const Grid& stored_grid() const { return integrals_.grid(); }
  /// From the frame of the volume to the gantry's. They differ if the geometry has another axis than y, and by a
  /// patient position, be it given or usual for the scanner; this says which.
  Affine to_gantry(std::optional<PatientPosition> given, Findings& findings) const;
  /// From a geometry of grid() to one of the stored views, in the frame in which it was given.
  Geometry as_stored(const Geometry& geometry) const;

  /// Whether the geometry was given in another frame than the gantry's.
  bool has_frame_of_its_own() const { return is_moved_; }
  bool is_axial() const { return settings_.is_axial; }
  /// Whether a rigid detector turns about one axis.
  bool turns_about_axis() const { return frame_.has_axis && is_rigid_; }
  /// Throws an InputError that says what `method`, such as "fdk" or "--fit", lacks otherwise.
  void require_axis(std::string_view method) const;
  /// Whether the views are logarithms of counts, so that their variance grows as their exponential.
  bool holds_counts() const { return integrals_.is_logarithm(); }

  /// Makes sure that every pixel is finite, or those behind some rows of grid(), and finds the source's drift. Warns
  /// if the values do not look like what they were taken for.
  void prepare(const Context& context, std::optional<Range> only_rows = std::nullopt) const;
  /// A warning if the object is wider than the detector, for a geometry of grid() that may be calibrated.
  std::optional<std::string> warning_of_width(const Geometry& geometry) const;
  /// Once some process has called prepare().
  const Source& views(const Store& store);
  /// The same for a backend that corrects views itself. Null if there is nothing to correct, or only the host can.
  const RawViews* raw_views(const Store& store);
  /// With the detector's faults, and without phase retrieval. Unlike views(), a few rows of a few views cost little.
  const Source& unmended_views() const { return upright_ ? static_cast<const Source&>(*upright_) : integrals_; }

 private:
  bool transposes() const { return upright_ && upright_->transposes(); }
  void match_geometry();
  void find_frame(Findings& findings);
  void check_finite(std::optional<Range> only_rows) const;

  const Source& stored_;
  ScanSettings settings_;
  std::unique_ptr<CorrectedCounts> counts_;
  LineIntegrals integrals_;
  Geometry geometry_;  // Of integrals_.
  GantryFrame frame_;
  bool is_moved_ = false, is_rigid_ = true;
  std::optional<UprightViews> upright_;
  std::unique_ptr<MendedViews> mended_;
  std::unique_ptr<RetrievedViews> retrieved_;
  std::unique_ptr<RawViews> raw_;
};

}  // namespace twinvox::ct
