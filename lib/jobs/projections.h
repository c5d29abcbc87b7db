#pragma once

#include "ct/preprocess/upright_views.h"
#include "jobs/stored_views.h"

namespace twinvox {

/// A scan on disk, as line integrals with a geometry of the same length.
class Projections {
 public:
  enum class Rows { across_axis, as_stored };

  /// Reads headers only, and adds its files and findings to the outline.
  Projections(const ProjectionsRequest& request, JobOutline& outline, Rows rows = Rows::across_axis);

  const ct::Geometry& geometry() const { return upright_ ? upright_->geometry() : geometry_; }
  const Grid& grid() const { return unmended().grid(); }
  /// From the frame of the volume to the gantry's. They differ by a patient position, be it given or usual for the
  /// scanner; this says which.
  Mat3 to_gantry(std::optional<ct::PatientPosition> given, Findings& findings) const;

  /// A geometry of grid() as an XML file must state it, since with such a file the images are not centred.
  ct::Geometry for_xml(ct::Geometry geometry) const;
  bool is_centred_unasked() const { return norm(stored_.centring()) > 0; }
  /// The options that a scanner's file stands in for, and that an XML file would need beside it.
  const std::string& implied_options() const { return stored_.implied_options(); }

  /// Unpacks compressed files, and makes sure that every pixel is finite, or those behind some rows of grid(). Warns
  /// if the values do not look like what they were taken for.
  void check(const Workspace& workspace, Monitor& monitor, std::optional<Range> only_rows = std::nullopt);
  /// After check(): a warning if the object is wider than the detector.
  std::optional<std::string> warning_of_width() const;
  /// Once some process has called check().
  const Source& views(const Workspace& workspace);

 private:
  const Source& unmended() const { return upright_ ? static_cast<const Source&>(*upright_) : integrals_; }
  void match_geometry(const ProjectionsRequest& request, Findings& findings);
  void check_finite(std::optional<Range> only_rows) const;

  StoredViews stored_;
  ct::LineIntegrals integrals_;
  ct::Geometry geometry_;  // Of integrals_.
  std::optional<ct::UprightViews> upright_;
  ct::FaultSearch fault_search_;
  std::optional<ct::MendedViews> mended_;
};

}  // namespace twinvox
