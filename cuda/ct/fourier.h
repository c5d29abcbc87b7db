#pragma once

#include "backend/gridding.h"
#include "cuda/ct/fdk_pipeline.h"
#include "cuda/fft.h"

namespace twinvox::cuda {

/// Backprojects by gridding, up to sixteen slices at a time. Each cell gathers its samples in a fixed order.
class FourierBackprojector {
 public:
  static int64_t device_bytes(const Device& device, const FdkCapacity& capacity);

  FourierBackprojector(Device& device, const FdkCapacity& capacity);

  /// Queues the overwriting of a slab with the backprojection of all the scan's views.
  void backproject(const Slab& slab, std::span<const ViewTerms> views, const FilteredLayout& layout,
                   const float* filtered, float* voxels);

 private:
  void gather(int pairs);

  Device& device_;
  const Gridding& gridding_;
  int most_pairs_;
  LineFft row_fft_, x_fft_, z_fft_;
  DeviceArray<float> response_, x_correction_, z_correction_;
  DeviceArray<SpectrumLine> lines_;
  DeviceArray<int> view_of_line_, lines_before_;
  DeviceArray<ViewTerms> views_;
  DeviceArray<Complex<float>> spectra_;  ///< For each pair of slices, line after line.
  DeviceArray<Complex<float>> grids_;    ///< For each pair, and each cell along x, the cells along z.
};

}  // namespace twinvox::cuda
