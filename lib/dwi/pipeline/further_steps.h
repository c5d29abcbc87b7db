#pragma once

#include "dwi/maps/tensor.h"
#include "dwi/pipeline/session_images.h"
#include "operation/operation.h"

namespace twinvox {

/// What dwi does besides the correction.
struct FurtherSteps {
  bool denoises = false, removes_ringing = false, removes_bias = false, fits_tensors = false;
  const SeriesSource* anatomy = nullptr;  ///< An image whose frame the result gets.
  std::optional<double> voxel_mm;

  bool cleans() const { return denoises || removes_ringing; }
  bool regrids() const { return anatomy != nullptr || voxel_mm; }
  bool is_any() const { return cleans() || removes_bias || fits_tensors || regrids(); }

  /// Throws an InputError if the session does not allow them.
  void check(const DwiSession& session, Findings& findings) const;
  /// Of the result, as it is stored.
  Grid grid_for(const SeriesSource& series) const;
};

/// What the steps before the correction did.
struct Cleaning {
  /// One volume of the reference series.
  struct Change {
    std::vector<float> before, after;
  };

  std::vector<float> noise;  ///< Of the reference series.
  Change denoising, ringing;
};

/// Denoises each kept series by itself, and removes its ringing.
Cleaning clean(const DwiSession& session, const FurtherSteps& steps, DwiImages& images, const Context& context);

}  // namespace twinvox
