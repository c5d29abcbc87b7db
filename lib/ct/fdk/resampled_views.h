#pragma once

#include "ct/geometry/detector_map.h"
#include "operation/source.h"

namespace twinvox::ct {

/// Gives some rows of wanted pixels the values of a view's rays through them, by cubic interpolation. Beyond the
/// detector its outermost pixels repeat.
void resample_view(const Source& source, int64_t view, const DetectorMap& map, std::span<const PixelColumn> columns,
                   Range rows, std::span<float> pixels);

/// The memory that one call takes for itself, its list of columns included.
int64_t resampling_bytes(const Source& source, int64_t columns, int64_t rows);

/// The views of a FlatScan's detector, from the measured ones.
class FlatViews final : public Source {
 public:
  /// All must outlive this.
  FlatViews(const Source& source, const Geometry& measured, const Geometry& flat, const Grid& detector)
      : source_(source), measured_(measured), flat_(flat), detector_(detector) {}

  const Grid& grid() const override { return detector_; }
  void read(int64_t view, Range rows, std::span<float> pixels) const override;
  int64_t scratch_bytes(int64_t rows) const override { return resampling_bytes(source_, detector_.size[0], rows); }

 private:
  const Source& source_;
  const Geometry &measured_, &flat_;
  const Grid& detector_;
};

}  // namespace twinvox::ct
