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

  /// A displacement field: three volumes on the host, of the shifts along x, y and z. They are copied.
  static Transform from_field(const Image& shifts);

  /// Whether it holds no field. Only then has it a matrix.
  bool is_linear() const;
  std::array<double, 12> matrix() const;

  /// A position goes through this one, and then through `next`.
  [[nodiscard]] Transform then(const Transform& next) const;
  [[nodiscard]] Transform inverse() const;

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
  /// A deformable transform as from_field() takes it, on the fixed grid. Otherwise no image.
  Image field() const;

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

/// Replaces each (x, y, z) by the position that the transform leads to.
TWINVOX_EXPORT Report move_points(const Transform& transform, std::span<std::array<double, 3>> points,
                                  const RunOptions& run = {});

/// A transform at the voxels of a grid, as the three volumes that Transform::from_field() takes.
TWINVOX_EXPORT Report displacement_field(const Transform& transform, const Grid& grid, const Output& shifts,
                                         const RunOptions& run = {});

/// The volume that each voxel of a grid leads to, over its own.
TWINVOX_EXPORT Report jacobian(const Transform& transform, const Grid& grid, const Output& determinants,
                               const RunOptions& run = {});

/// The mask of a structure that is drawn as closed polygons on parallel slices, as in DICOM RT: 1 inside and 0 outside.
/// The transform leads from the grid to the polygons.
TWINVOX_EXPORT Report fill_contours(std::span<const std::vector<std::array<double, 3>>> contours, const Grid& grid,
                                    const Transform& transform, const Output& mask, const RunOptions& run = {});

}  // namespace twinvox::v1
