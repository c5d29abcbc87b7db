#pragma once

#include <array>
#include <optional>

#include "backend/ct_operations.h"
#include "core/page_buffer.h"

namespace twinvox::cpu {

/// Rays of one detector column that share their main axis. They cross each plane on a line that runs about along y.
struct ColumnFan {
  /// A quantity that changes evenly from plane to plane.
  struct PerPlane {
    double at_zero = 0, slope = 0;
    double operator()(int64_t plane) const { return at_zero + slope * static_cast<double>(plane); }
  };

  int64_t first_pixel = 0;  ///< Of the column, in the stack.
  int along = 0;            ///< The planes lie across this axis, x or z.
  Range rows, planes;
  bool leans = false;  ///< Otherwise `lean` and `bend` are zero.
  /// Row r crosses a plane at across + place(r) × lean on its other axis, and at y = height + place(r) × pitch.
  PerPlane across, lean, height, pitch;
  double bend = 0;
  double stretch = 1;  ///< Rows on and near the detector have places no further apart, nor closer than its inverse.
  Vec3 squared_step;   ///< Between planes and but for the bend, as a polynomial in the row.

  double place(double row) const { return row / (1 + bend * row); }
  double row_at(double place) const { return place / (1 - bend * place); }
  float step(int row) const {
    const double straight = std::sqrt(squared_step.x + row * (squared_step.y + row * squared_step.z));
    return static_cast<float>(leans ? straight / (1 + bend * row) : straight);
  }
};

/// The second has rows only where the main axis changes within the column. Nothing if the rays make no such fans, or if
/// their rows lie very much closer or wider than the slices.
std::optional<std::array<ColumnFan, 2>> fans_of(const Projection& task, int64_t view, int64_t column);

/// Scratch memory that outlasts a call, since fresh pages for a volume cost as much as projecting a view.
class KeptPages {
 public:
  /// Page-aligned, and holding whatever was left in them.
  float* floats(std::int64_t count) {
    if (!pages_ || pages_->bytes() < 4 * count) pages_.emplace(count);
    return pages_->data();
  }

 private:
  std::optional<PageBuffer> pages_;
};

/// Joseph's projector or its transpose, for detector columns that run about along the volume's second axis.
/// Returns false, having done nothing, for any other geometry. It copies the volume into `scratch`.
bool apply_by_fans(const Projection& task, KeptPages& scratch);

}  // namespace twinvox::cpu
