#pragma once

#include "backend/view_correction.h"
#include "core/findings.h"
#include "ct/geometry/geometry.h"
#include "ct/preprocess/settings.h"
#include "maths/fft.h"
#include "operation/source.h"

// The phase retrieval of Paganin et al. (2002), for a sample of one material.

namespace twinvox::ct {

/// Lengths are in mm. Throws an InputError if the beam is not known well enough.
PhaseFilter design_phase_filter(const Geometry& geometry, const Grid& detector, const Illumination& beam,
                                double delta_beta, Findings& findings);

/// Line integrals whose transmissions have gone through the filter, and which then go through a polynomial.
class RetrievedViews final : public Source {
 public:
  /// `views` must outlive this.
  RetrievedViews(const Source& views, PhaseFilter filter, std::vector<double> polynomial);

  const Grid& grid() const override { return views_.grid(); }
  void read(int64_t view, Range rows, std::span<float> pixels) const override;
  int64_t scratch_bytes(int64_t rows) const override;

  const PhaseFilter& filter() const { return filter_; }
  Range rows_behind(Range rows) const { return filter_.y.behind(rows, grid().size[1]); }

 private:
  int64_t most_rows_behind(int64_t rows) const {
    return std::min(grid().size[1], rows + int64_t{2} * filter_.y.transform);
  }
  void filter_tile_pair(float* strips, float* line) const;

  const Source& views_;
  PhaseFilter filter_;
  std::vector<double> polynomial_;
  std::vector<Twiddles<float>> twiddles_x_, twiddles_y_;
};

}  // namespace twinvox::ct
