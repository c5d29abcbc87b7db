#pragma once

#include <optional>

#include "backend/ct_operations.h"
#include "backend/view_correction.h"
#include "cuda/fft.h"

namespace twinvox::cuda {

/// Rows of some views in device memory.
struct ViewBand {
  float* pixels;
  int64_t view_stride;
  Range rows;
  int columns;

  TWINVOX_HOST_DEVICE float* row(int64_t view, int64_t index) const {
    return pixels + view * view_stride + (index - rows.begin) * columns;
  }
};

/// Retrieves the phase of a few views at a time.
class PhaseKernel {
 public:
  static int64_t device_bytes(const Device& device, const ViewCorrection& correction, int64_t rows, int64_t views);

  /// For results of at most so many rows and views.
  PhaseKernel(Device& device, const ViewCorrection& correction, int64_t rows, int64_t views);

  /// From line integrals to line integrals. `polynomial` is the device's copy of the correction's.
  void launch(const ViewBand& from, const ViewBand& to, int64_t views, const double* polynomial) const;

 private:
  const ViewCorrection& correction_;
  LineFft across_, along_;
  DeviceArray<Complex<float>> tiles_;
};

/// Turns batches of stored pixels into line integrals, by the ViewCorrection of a capacity.
class ViewCorrector {
 public:
  static int64_t device_bytes(const Device& device, const FdkCapacity& capacity);

  ViewCorrector(Device& device, const FdkCapacity& capacity);

  /// Queues the copies of the flat images and the faults behind some rows.
  void begin_rows(Range rows);
  /// `stored` holds the stored rows behind those, with this many floats from one view to the next.
  void launch(Range views, const float* stored, int64_t stored_stride, const ViewBand& result) const;

 private:
  void launch_few(Range views, const float* stored, int64_t stored_stride, const ViewBand& result) const;

  Device& device_;
  const ViewCorrection& correction_;
  int64_t views_at_once_, stored_floats_;
  DeviceArray<float> work_, flats_, faults_, drift_;
  DeviceArray<Exposure> exposures_;
  DeviceArray<double> polynomial_;
  std::optional<PhaseKernel> phase_;
};

}  // namespace twinvox::cuda
