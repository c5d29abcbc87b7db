#pragma once

#include "backend/ct_operations.h"
#include "cuda/resources.h"

namespace twinvox::cuda {

/// How filtered views lie in device memory: row by row, each filled with zeros to a whole number of 16-byte copies.
struct FilteredLayout {
  FilteredLayout(int filtered_columns, int filtered_rows)
      : columns(filtered_columns), rows(filtered_rows), pitch(static_cast<int>(round_up(filtered_columns, 4))) {}

  constexpr int64_t view_stride() const { return int64_t{rows} * pitch; }

  int columns, rows, pitch;
};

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

/// Queues the adding of a batch of filtered views to a slab. `device_views` is the device's copy of `views`.
void backproject(Device& device, const Slab& slab, std::span<const ViewTerms> views, const ViewTerms* device_views,
                 const FilteredLayout& layout, const float* filtered, float* voxels);

Memory fdk_pipeline_memory(const Device& device, const ViewFilter& filter, const FdkCapacity& capacity);
std::unique_ptr<FdkPipeline> make_fdk_pipeline(Device& device, const ViewFilter& filter, const FdkCapacity& capacity);

}  // namespace twinvox::cuda
