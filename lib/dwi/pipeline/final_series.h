#pragma once

#include "dwi/pipeline/regridding.h"
#include "dwi/pipeline/summary.h"

namespace twinvox {

/// The corrected series as it is handed over: free of bias, and on the grid that was asked for, if the steps say so.
class FinalSeries {
 public:
  /// Finds the bias field and the way to the anatomical image. After the first, it draws the summary's mask again.
  FinalSeries(const DwiResults& results, CorrectedSummary& summary, bool is_mask_given, const Context& context);

  /// Hands over the volumes, and fits the tensors on their way.
  void write(const VolumeSink& sink);

  const Grid& grid() const { return grid_; }
  /// Turned with the head, along the axes of grid() in FSL's frame.
  const std::vector<Encoding>& scans() const { return scans_; }
  const std::vector<std::uint8_t>& mask() const { return mask_; }
  /// After write(), if the steps ask for them.
  const std::optional<TensorField>& tensors() const { return tensors_; }
  /// On the series' own grid; empty if none is removed.
  const std::vector<float>& bias() const { return bias_; }
  /// From positions in the anatomical image to those in the series, as ITK has it.
  const std::optional<Affine>& from_anatomy() const { return from_anatomy_; }
  /// Of that alignment, by the names that tables give them.
  const std::map<std::string, double>& figures() const { return figures_; }
  /// The anatomical image on the series' own grid, if there is one.
  std::vector<float> anatomy_in_series() const;

 private:
  void align_with_anatomy(const CorrectedSummary& summary);

  const DwiResults& results_;
  const Context& context_;
  Grid grid_;
  std::vector<Encoding> scans_;
  std::vector<std::uint8_t> mask_, seen_;
  std::vector<float> bias_, anatomy_;
  std::optional<Affine> from_anatomy_;
  std::map<std::string, double> figures_;
  std::optional<Regridding> regridding_;
  std::optional<TensorField> tensors_;
};

}  // namespace twinvox
