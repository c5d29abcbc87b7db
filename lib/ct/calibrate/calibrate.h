#pragma once

#include "ct/calibrate/calibration.h"
#include "ct/preprocess/scan.h"

namespace twinvox::ct {

/// What becomes of a fit that may be worse than none.
enum class PoorFit { warns, refuses };

/// Calibrates a prepared scan, and tells the monitor and the findings' details what changed and how sure that is.
void calibrate_into_store(Scan& scan, PoorFit poor_fit, const Context& context, Findings& findings);
/// The scan's geometry as that corrected it, if it has run.
std::optional<Geometry> calibrated_geometry(const Scan& scan, const Store& store);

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
