#pragma once

#include "backend/ct_operations.h"
#include "cuda/ct/filtered_layout.h"
#include "cuda/resources.h"

namespace twinvox::cuda {

/// Weights and filters batches of views, two rows to a block.
class ViewFilterKernel {
 public:
  static int64_t device_bytes(const Device& device, const ViewFilter& filter);

  ViewFilterKernel(Device& device, const ViewFilter& filter);

  /// Each view in `staged` is its column weights followed by its measured rows.
  void launch(const Slab& slab, const ViewTerms* views, int count, const float* staged, float* filtered);

 private:
  Device& device_;
  const ViewFilter& filter_;
  DeviceArray<float> taper_, vertical_taps_;
  DeviceArray<Complex<float>> spectrum_;
  DeviceArray<Twiddles<float>> twiddles_;
  DeviceArray<Complex<float>> long_rows_;  ///< Room for transforms that do not fit in shared memory.
};

}  // namespace twinvox::cuda
