#pragma once

#include "backend/column_layout.h"
#include "backend/gridding.h"
#include "core/page_buffer.h"
#include "core/pool.h"

namespace twinvox::cpu {

/// Backprojects by gridding, sixteen slices at a time. No sum depends on the thread count.
class FourierBackprojector {
 public:
  static int64_t host_bytes(const Gridding& gridding, int threads);

  FourierBackprojector(const Gridding& gridding, int threads);

  /// Overwrites the slab with the backprojection of all the scan's views.
  void backproject(const Slab& slab, std::span<const ViewTerms> views, const ColumnLayout& layout,
                   const float* filtered, float* voxels);

 private:
  const Gridding& gridding_;
  std::vector<Twiddles<float>> row_twiddles_, x_twiddles_, z_twiddles_;
  PageBuffer spectra_, half_done_;
  Pool<PageBuffer> scratch_;
};

}  // namespace twinvox::cpu
