#pragma once

#include "ct/geometry.h"
#include "ct/line_integrals.h"
#include "io/file_series.h"
#include "run/job.h"

namespace twinvox {

struct ProjectionsRequest {
  FileSeries files;
  Path geometry;
  std::optional<Vec3> origin, spacing;  ///< These replace what the files say.
  std::optional<Mat3> direction;
  std::optional<int> component;
  bool sinogram = false;  ///< Each row of the one image is a view.
  ct::Preprocessing steps;
};

/// A scan on disk, as line integrals with a geometry of the same length.
class Projections {
 public:
  /// Reads headers only, and adds its files and findings to the outline.
  Projections(const ProjectionsRequest& request, JobOutline& outline);

  const ct::Geometry& geometry() const { return geometry_; }
  const Grid& grid() const { return integrals_.grid(); }

  /// Unpacks compressed files, and makes sure that every pixel is finite, or those behind some rows of grid().
  void check(const Workspace& workspace, std::optional<Range> only_rows = std::nullopt);
  /// Once some process has called check().
  const ct::ViewSource& views(const Workspace& workspace);

 private:
  struct Stored final : ct::ViewSource {
    Stored(const ProjectionsRequest& request, Findings& findings);

    const Grid& grid() const override { return placed; }
    void read(int64_t view, Range rows, std::span<float> pixels) const override;
    int64_t scratch_bytes(int64_t /*rows*/) const override { return ImageStack::scratch_bytes / 16; }
    ct::StoredValues values() const;
    std::string name() const;

    ImageStack stack;
    Grid placed;
    int component;
  };

  Stored stored_;
  ct::LineIntegrals integrals_;
  ct::Geometry geometry_;
};

}  // namespace twinvox
