#pragma once

#include <vector>

#include "ct/geometry/geometry.h"

namespace twinvox::reference {

struct FdkSettings {
  double pad = 0, hann = 0, hann_y = 0;
  /// In place of Hann's window along rows: the gain at a multiple of the cut-off `hann`.
  double (*window)(double) = nullptr;
};

/// FDK from the published formulas, plainly and in double precision, with the basic displaced-detector weights.
/// It shares only the data types with the product. The detector's direction must be the identity, and
/// its roll the same in every view.
class Fdk {
 public:
  Fdk(ct::Geometry geometry, const Grid& detector, const std::vector<float>& pixels, const FdkSettings& settings = {});

  double at(const Vec3& point) const;
  std::vector<double> volume(const Grid& grid) const;

 private:
  ct::Geometry geometry_;
  Grid detector_;                  // Widened if it is displaced.
  double slope_ = 0, middle_ = 0;  // Of the lines that are filtered.
  std::vector<Mat3> rotations_;
  std::vector<double> filtered_;
};

}  // namespace twinvox::reference
