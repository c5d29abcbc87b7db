#pragma once

#include "ct/preprocess/scan.h"

// It follows no one published method: a search over whole pixels, then Gauss-Newton steps, to match opposite rays.
// For half a turn of a parallel beam, see seam.h.

namespace twinvox::ct {

/// What is added to every view of a geometry.
struct Misalignment {
  double offset = 0;  ///< To ProjectionOffsetX.
  double roll = 0;    ///< To InPlaneAngle, in degrees.
};

struct Calibration {
  Misalignment change;
  Misalignment deviation;      ///< Standard errors, from the noise and from how far parts of the scan disagree.
  double offset_per_roll = 0;  ///< How the best offset changes if the roll is held at another value.
  double agreement = 0;        ///< The correlation between opposite rays, at most 1.
  bool fits_roll = true;       ///< A detector of a few rows does not show its roll.
  bool looks_reversed = false;
};

Geometry corrected(Geometry geometry, const Misalignment& change);

/// Throws an InputError for a scan that calibrate() cannot work on.
void check_calibratable(const Geometry& geometry, const Grid& detector);

/// Finds the change under which rays that were measured from both ends agree best. It reads a few of the views, and
/// more if those leave the fit uncertain. A negligible roll becomes exactly zero. The result does not depend on the
/// number of threads.
Calibration calibrate(const Geometry& rough, const Source& views);

/// What becomes of a fit that may be worse than none.
enum class PoorFit { warns, refuses };

/// Calibrates a prepared scan, and tells the monitor and the findings' details what changed and how sure that is.
void calibrate_into_store(Scan& scan, PoorFit poor_fit, const Context& context, Findings& findings);
bool holds_calibration(const Store& store);
/// The scan's geometry as that corrected it.
Geometry calibrated_geometry(const Scan& scan, const Store& store);

/// Finds the axis offset and the detector roll. The fit is made while preparing; the one unit is the sheet.
class Calibrate final : public Operation {
 public:
  using GeometrySink = std::function<void(const Geometry& of_stored_views, Monitor&)>;
  /// Takes a picture of trial slices, row by row: three heights, each with the rough geometry and then with the axis 2
  /// pixels left, as found, and 2 pixels right.
  using SheetSink = std::function<void(int64_t width, std::vector<float> values)>;

  /// `sheet` may be empty.
  Calibrate(Scan& scan, GeometrySink geometry, SheetSink sheet, Findings& findings);

  void prepare(const Context& context) override;
  void compute(Range units, const Context& context) override;
  bool resume(const RangeSet& /*finished*/, const Store& /*store*/) override { return false; }

 private:
  void draw_sheet(const Context& context);

  Scan& scan_;
  GeometrySink geometry_;
  SheetSink sheet_;
  Findings& findings_;
};

}  // namespace twinvox::ct
