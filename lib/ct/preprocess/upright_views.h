#pragma once

#include "ct/geometry/geometry.h"
#include "operation/source.h"

namespace twinvox::ct {

/// "Upright" means that both the stored rows and the geometry's u run across the rotation axis rather than along it.
bool is_upright(const Geometry& geometry, const Grid& detector);

/// The same scan with its rows across the rotation axis, as filters and weights need them. The views of a panel that
/// is mounted on its side are transposed, which changes no value.
class UprightViews final : public Source {
 public:
  /// `stored` must outlive this.
  UprightViews(const Source& stored, const Geometry& geometry);

  const Grid& grid() const override { return grid_; }
  void read(int64_t view, Range rows, std::span<float> pixels) const override;
  int64_t scratch_bytes(int64_t rows) const override;

  bool transposes() const { return transposes_; }
  /// The geometry that goes with grid().
  const Geometry& geometry() const { return geometry_; }
  /// From a geometry of grid() to one of the stored views.
  Geometry as_stored(Geometry geometry) const;

 private:
  const Source& stored_;
  Geometry geometry_;
  Grid grid_;
  double removed_roll_ = 0;  // In degrees.
  bool transposes_ = false;
};

}  // namespace twinvox::ct
