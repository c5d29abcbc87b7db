#pragma once

#include "ct/detector_faults.h"
#include "ct/geometry.h"
#include "ct/line_integrals.h"
#include "io/file_series.h"
#include "io/scanner_geometry.h"
#include "io/scanner_images.h"
#include "jobs/flat_field.h"
#include "run/job.h"

namespace twinvox {

/// Views that evenly share an arc, whose end is left out.
struct SimpleOrbit {
  ct::View first;
  double arc = 360;
};

struct ProjectionsRequest {
  FileSeries files;
  Path geometry;
  std::optional<Vec3> origin, spacing;  ///< These replace what the files say.
  std::optional<Mat3> direction;
  std::optional<int> component;
  bool sinogram = false;  ///< Each row of the one image is a view.
  ct::Preprocessing steps;
  std::optional<SimpleOrbit> orbit;  ///< In place of a geometry file.
  std::vector<Path> flats, darks;
  ct::FaultSearch faults;
};

/// A scan on disk, as line integrals with a geometry of the same length.
class Projections {
 public:
  /// Reads headers only, and adds its files and findings to the outline.
  Projections(const ProjectionsRequest& request, JobOutline& outline);

  const ct::Geometry& geometry() const { return geometry_; }
  const Grid& grid() const { return integrals_.grid(); }
  /// A geometry of grid() as an XML file must state it, since with such a file the images are not centred.
  ct::Geometry for_xml(ct::Geometry geometry) const;
  /// The options that a scanner's file stands in for, and that an XML file would need beside it.
  const std::string& implied_options() const { return implied_options_; }

  /// Unpacks compressed files, and makes sure that every pixel is finite, or those behind some rows of grid().
  void check(const Workspace& workspace, std::optional<Range> only_rows = std::nullopt);
  /// Once some process has called check().
  const ct::ViewSource& views(const Workspace& workspace);

 private:
  Projections(const ProjectionsRequest& request, JobOutline& outline, const std::optional<NikonScan>& nikon);
  void check_finite(std::optional<Range> only_rows) const;
  void load_flat_field();

  struct Stored final : ct::ViewSource {
    Stored(const ProjectionsRequest& request, const std::optional<NikonScan>& nikon, JobOutline& outline);

    const Grid& grid() const override { return placed; }
    void read(int64_t view, Range rows, std::span<float> pixels) const override;
    int64_t scratch_bytes(int64_t /*rows*/) const override { return ImageStack::scratch_bytes / 16; }
    ct::StoredValues values() const;
    bool holds_reals() const;
    std::string name() const;
    void as_counts(std::span<float> pixels) const;
    /// The steps, with what the scanner implies for those that were left open.
    ct::Preprocessing completed(ct::Preprocessing steps, const std::optional<NikonScan>& nikon) const;

    ImageStack stack;
    Grid placed;
    Vec3 centring;  ///< What was added to the origin unasked.
    int component;
    Scanner scanner;
    std::optional<FlatField> flat_field;
  };

  Stored stored_;
  ct::LineIntegrals integrals_;
  ct::Geometry geometry_;
  std::string implied_options_;
  ct::FaultSearch fault_search_;
  std::optional<ct::MendedViews> mended_;
};

}  // namespace twinvox
