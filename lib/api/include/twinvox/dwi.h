#pragma once

#include <twinvox/run.h>

#include <array>
#include <span>

// Diffusion MRI. Directions and movements are along the axes of the array, and positions in mm from its centre.

namespace twinvox::v1 {

/// How one volume was acquired.
struct Encoding {
  double b_value = 0;                ///< In s/mm²; up to 100 counts as b=0.
  std::array<double, 3> gradient{};  ///< Of any length; unused at b=0.
  int phase_axis = 1;                ///< 0, 1 or 2.
  int phase_sign = 1;                ///< 1 or -1.
  double readout_seconds = 0.05;     ///< The total readout time.
};

/// A series in the caller's memory. The first axis is the fastest, and the volumes follow each other.
struct Series {
  std::array<std::int64_t, 3> size{};
  std::array<double, 3> voxel_mm{};
  std::span<const Encoding> encodings;  ///< One for each volume.
  std::span<const float> samples;
  std::span<const std::uint8_t> mask;  ///< One volume, not zero in the brain.
};

/// The defaults are those of 'twinvox eddy'. Each function returns a changed copy.
class TWINVOX_EXPORT EddyOptions {
 public:
  /// --field: one volume, the susceptibility field in Hz where the head lay in the first b=0 volume. It is copied.
  [[nodiscard]] EddyOptions with_field(std::span<const float> hertz) const;
  /// --niter
  [[nodiscard]] EddyOptions with_iterations(int count) const;
  /// --repol
  [[nodiscard]] EddyOptions with_outliers_replaced(bool replace) const;
  /// --ref_scan_no: the volume whose position the output takes.
  [[nodiscard]] EddyOptions with_reference(std::int64_t volume) const;

 private:
  friend Hidden;
  struct Values;
  std::shared_ptr<const Values> values_;
};

/// A slice that lost signal. Both numbers count from 0.
struct Outlier {
  std::int64_t volume = 0, slice = 0;
};

class TWINVOX_EXPORT EddyResult {
 public:
  Report report() const;
  /// For each volume three shifts in mm and three angles in radians: the first columns of .eddy_parameters.
  std::vector<std::array<double, 6>> movements() const;
  /// For each volume the unit gradient in the head, which is what a model of the corrected series needs.
  std::vector<std::array<double, 3>> rotated_gradients() const;
  std::vector<Outlier> outliers() const;

 private:
  friend Hidden;
  struct Values;
  std::shared_ptr<const Values> values_;
};

/// Corrects a series for movement and eddy currents into `corrected`, which must be as long as its samples.
/// After an exception `corrected` may be partly written.
TWINVOX_EXPORT EddyResult correct(const Series& series, std::span<float> corrected, const EddyOptions& options = {},
                                  const RunOptions& run = {});

}  // namespace twinvox::v1
