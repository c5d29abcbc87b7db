#pragma once

#include <optional>
#include <string>

#include "core/findings.h"
#include "ct/geometry/geometry.h"
#include "operation/source.h"

namespace twinvox::ct {

/// The constant scatter estimate of Boellaard et al. (1997), as RTK applies it.
struct Scatter {
  double ratio = 0;          ///< Of scatter to primary.
  double least_count = 20;   ///< No pixel is taken below this.
  double air_count = 32000;  ///< Brighter pixels are air.
};

/// The steps from stored values to line integrals, in the order in which they apply.
struct Preprocessing {
  Size3 lower_crop{}, upper_crop{};
  Size3 median_radius{};
  double median_multiplier = 1;
  Size3 binning{1, 1, 1};
  std::optional<Scatter> scatter;
  std::optional<double> open_beam;  ///< 0 estimates it for each view of 16-bit counts.
  std::optional<double> dark;
  bool logarithm = true;
  std::vector<double> water_polynomial;
};

/// What the stored values are. Integers and reals are line integrals already, unless an open beam is given.
enum class StoredValues {
  counts,  ///< Of 16 bits.
  integers,
  reals,
  wide_counts,   ///< Varian's, in which 0 marks a pixel without a reading.
  transmissions  ///< Shares of the open beam.
};

class LineIntegrals final : public Source {
 public:
  /// `stored` must outlive this. `name` is how errors refer to it.
  LineIntegrals(const Source& stored, StoredValues values, Preprocessing steps, std::string name, Findings& findings);

  const Grid& grid() const override { return grid_; }
  void read(int64_t view, Range rows, std::span<float> pixels) const override;
  int64_t scratch_bytes(int64_t rows) const override;

  /// Looks at a few rows for signs that the values are not what they were taken for. Returns a warning, or throws an
  /// InputError if there is no doubt.
  std::optional<std::string> warning_of_values(const Geometry& geometry) const;

  /// Whether these are the plain logarithms of counts.
  bool is_logarithm() const {
    return steps_.logarithm && (values_ == StoredValues::counts || has_intensities()) &&
           steps_.water_polynomial.empty();
  }
  /// The stored pixels that cropping leaves.
  const Box& cropped() const { return cropped_; }
  /// The stored views that go into these.
  Range stored_views() const { return binned_[2]; }
  /// The stored rows that go into some rows of these.
  Range rows_behind(Range rows) const {
    if (needs_whole_view()) return cropped_[1];
    const int64_t bin = steps_.binning[1], reach = steps_.median_radius[1], first = binned_[1].begin;
    return intersection(cropped_[1], {first + rows.begin * bin - reach, first + rows.end * bin + reach});
  }

 private:
  bool estimates_open_beam() const { return steps_.open_beam == 0.0; }
  bool needs_whole_view() const { return steps_.scatter || estimates_open_beam(); }
  bool resamples() const;
  void check_count_options() const;
  bool has_intensities() const {
    return values_ != StoredValues::counts &&
           (values_ == StoredValues::wide_counts || values_ == StoredValues::transmissions || steps_.open_beam);
  }
  double open_beam() const;
  void take_logarithm(std::span<float> intensities) const;
  void read_denoised(int64_t stored_view, Range stored_rows, std::span<float> pixels) const;
  void read_binned(int64_t view, Range rows, std::span<float> pixels) const;

  const Source& stored_;
  StoredValues values_;
  Preprocessing steps_;
  std::string name_;
  Box cropped_, binned_;  // In stored pixels; the second holds whole bins.
  Grid grid_;
  std::vector<double> log_of_count_;  // Empty if no logarithm is taken.
};

}  // namespace twinvox::ct
