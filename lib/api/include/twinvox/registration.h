#pragma once

#include <twinvox/image.h>

// Registration and resampling. Grids are in mm, LPS, as in ITK.

namespace twinvox::v1 {

/// Leads from a position in the fixed image, or the output, to the position in the moving image that shows the same.
class TWINVOX_EXPORT Transform {
 public:
  /// The identity.
  Transform() = default;
  /// The first three rows of a 4 × 4 matrix.
  explicit Transform(const std::array<double, 12>& rows);

  std::array<double, 12> matrix() const;

 private:
  friend Hidden;
  struct Values;
  std::shared_ptr<const Values> values_;
};

class TWINVOX_EXPORT Registration {
 public:
  Report report() const;
  /// One for each volume of the moving image.
  std::vector<Transform> transforms() const;

 private:
  friend Hidden;
  struct Values;
  std::shared_ptr<const Values> values_;
};

/// 'twinvox register'. `aligned` gets the moving image on the fixed grid. Its option "initial" takes only "centres";
/// give a transform to start from as `initial`.
TWINVOX_EXPORT Registration register_images(const Image& fixed, const Image& moving, const Output& aligned = {},
                                            const Options& options = {}, const Transform& initial = {},
                                            const RunOptions& run = {});

/// 'twinvox resample'. There is one transform for each volume, one for all, or none.
TWINVOX_EXPORT Report resample(const Image& image, const Grid& grid, std::span<const Transform> transforms,
                               const Output& result, const Options& options = {}, const RunOptions& run = {});

}  // namespace twinvox::v1
