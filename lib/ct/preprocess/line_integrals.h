#pragma once

#include <optional>
#include <string>

#include "core/findings.h"
#include "ct/geometry/geometry.h"
#include "ct/preprocess/settings.h"
#include "operation/source.h"

namespace twinvox {
struct Logarithm;
struct ViewCorrection;
}  // namespace twinvox

namespace twinvox::ct {

/// Every step of Preprocessing but zingers and phase retrieval. With the latter it leaves out the polynomial too.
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
  bool is_logarithm() const { return takes_logarithm() && steps_.water_polynomial.empty() && !steps_.delta_beta; }
  /// What Preprocessing::zingers is in stored values.
  float zinger_excess() const;
  /// Subtracts one of these from each view, before the polynomial.
  void set_drift(std::vector<float> drift) { drift_ = std::move(drift); }
  bool has_drift() const { return !drift_.empty(); }
  /// Fills in these steps for a backend. False if only the host takes one of them.
  bool describe(ViewCorrection& correction) const;
  bool needs_whole_view() const { return steps_.scatter || estimates_open_beam(); }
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
  bool takes_logarithm() const { return steps_.logarithm && (values_ == StoredValues::counts || has_intensities()); }
  bool rounds_bins() const;
  bool resamples() const;
  void check_count_options() const;
  bool has_intensities() const {
    return values_ != StoredValues::counts &&
           (values_ == StoredValues::wide_counts || values_ == StoredValues::transmissions || steps_.open_beam);
  }
  double open_beam() const;
  Logarithm logarithm_for(double beam) const;
  void integrate(int64_t view, double beam, std::span<float> pixels) const;
  void read_denoised(int64_t stored_view, Range stored_rows, std::span<float> pixels) const;
  void read_binned(int64_t view, Range rows, std::span<float> pixels) const;

  const Source& stored_;
  StoredValues values_;
  Preprocessing steps_;
  std::string name_;
  Box cropped_, binned_;  // In stored pixels; the second holds whole bins.
  Grid grid_;
  std::vector<float> drift_;
};

}  // namespace twinvox::ct
