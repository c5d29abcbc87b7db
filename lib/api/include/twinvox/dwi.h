#pragma once

#include <twinvox/image.h>

// Diffusion MRI. For a Series and correct(), directions and movements are along the axes of the array, and positions in
// mm from its centre. For an Acquisition they are as in FSL's files.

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

  // Only eddy() and dwi() give these. The images lie on the grid of the first series, and hold their own samples.

  Image corrected() const;
  std::vector<double> b_values() const;
  /// One in the brain, and zero outside it.
  Image mask() const;
  /// The susceptibility field in Hz, if there is one.
  Image field() const;
  /// These two only if the options "cnr_maps" and "residuals" ask for them.
  Image contrast_maps() const;
  Image residuals() const;
  /// What the option "full" adds: "noise" and "bias", and the maps of tensor(). With the options "anat" or "voxel",
  /// those maps, corrected() and mask() lie on the grid that was asked for, and the gradients are along its axes.
  std::map<std::string, Image> maps() const;

 private:
  friend Hidden;
  struct Values;
  std::shared_ptr<const Values> values_;
};

/// Corrects a series for movement and eddy currents into `corrected`, which must be as long as its samples.
/// After an exception `corrected` may be partly written.
TWINVOX_EXPORT EddyResult correct(const Series& series, std::span<float> corrected, const EddyOptions& options = {},
                                  const RunOptions& run = {});

/// A series as a converter leaves it: an image in LPS, and what its .bval, .bvec and .json say.
class TWINVOX_EXPORT Acquisition {
 public:
  /// `phase_encoding` is an axis of the image, such as "j" or "j-". Until it has gradients, all volumes count as b=0.
  Acquisition(const Image& image, const std::string& phase_encoding, double readout_seconds);

  /// One of each for each volume.
  [[nodiscard]] Acquisition with_gradients(std::span<const double> b_values,
                                           std::span<const std::array<double, 3>> vectors) const;
  /// "i", "j" or "k": the axis across the slices, within which ringing is removed. By default it is the third.
  [[nodiscard]] Acquisition with_slice_axis(const std::string& axis) const;
  /// In seconds, for each slice along the third axis.
  [[nodiscard]] Acquisition with_slice_times(std::span<const double> times) const;

 private:
  friend Hidden;
  struct Values;
  std::shared_ptr<const Values> values_;
};

class TWINVOX_EXPORT TopupResult {
 public:
  Report report() const;
  /// In Hz, where the head lay in the first b=0 volume.
  Image field() const;
  /// The b=0 volumes.
  Image corrected() const;
  /// Of each of those, as in _movpar.txt.
  std::vector<std::array<double, 6>> movements() const;

 private:
  friend Hidden;
  struct Values;
  std::shared_ptr<const Values> values_;
};

// The commands of these names.

/// Fits the field to all b=0 volumes. The option "config" is b02b0.cnf unless it names another.
TWINVOX_EXPORT TopupResult topup(std::span<const Acquisition> series, const Options& options = {},
                                 const RunOptions& run = {});

/// Merges the series volume by volume. If they are as many as topup() had, and encoded alike, each has the position
/// that it found for the series in the same place; otherwise that for the first of its phase encoding.
TWINVOX_EXPORT Report applytopup(std::span<const Acquisition> series, const TopupResult& field, const Output& corrected,
                                 const Options& options = {}, const RunOptions& run = {});

/// Joins the series, and corrects them. The option "mask" is required. A `field` is used as in applytopup(); an empty
/// one stands for none.
TWINVOX_EXPORT EddyResult eddy(std::span<const Acquisition> series, const Options& options,
                               const TopupResult& field = {}, const RunOptions& run = {});

/// The whole correction. The second and third options are --eddy-options and --topup-options.
TWINVOX_EXPORT EddyResult dwi(std::span<const Acquisition> series, const Options& options = {},
                              const Options& for_eddy = {}, const Options& for_topup = {}, const RunOptions& run = {});

/// What a step before or after the correction gives. The images hold their own samples.
class TWINVOX_EXPORT StepResult {
 public:
  Report report() const;
  /// By the names that each function lists.
  std::map<std::string, Image> images() const;

 private:
  friend Hidden;
  struct Values;
  std::shared_ptr<const Values> values_;
};

// The commands of these names. There is one b-value and one vector for each volume, as in .bval and .bvec files.

/// Gives "image" and "noise". With the option "noise" it needs no gradients.
TWINVOX_EXPORT StepResult denoise(const Image& series, std::span<const double> b_values,
                                  std::span<const std::array<double, 3>> vectors, const Options& options = {},
                                  const RunOptions& run = {});
/// Gives "image".
TWINVOX_EXPORT StepResult degibbs(const Image& image, const Options& options = {}, const RunOptions& run = {});
/// Gives "image" and "bias". A single volume needs no b-value.
TWINVOX_EXPORT StepResult biasfield(const Image& image, std::span<const double> b_values = {},
                                    const Options& options = {}, const RunOptions& run = {});
/// Gives "tensor", "FA", "MD", "AD", "RD", "V1" and "colour".
TWINVOX_EXPORT StepResult tensor(const Image& series, std::span<const double> b_values,
                                 std::span<const std::array<double, 3>> vectors, const Options& options = {},
                                 const RunOptions& run = {});
/// Gives "image", the field in Hz, and from phases the unwrapped "phase". It needs the option "magnitude", and
/// "echo-times" or "units". The field is aligned with `series`, unless that is null.
TWINVOX_EXPORT StepResult fieldmap(const Image& map, const Options& options, const Acquisition* series = nullptr,
                                   const RunOptions& run = {});

}  // namespace twinvox::v1
