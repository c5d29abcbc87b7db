#pragma once

#include "registration/deformable/level_pair.h"

namespace twinvox::registration {

enum class Contrast { unknown, same, different };

/// The weights of the penalties, against a dissimilarity of up to 1 for each voxel.
struct Stiffness {
  double bending = 0;     ///< Of the squared second derivatives of the shifts, in voxels.
  double stretching = 0;  ///< Of the first derivatives.
  double folding = 0;     ///< Of the squared amounts by which determinants at the knots are too small.
};

/// The mean squared local correlation of two images, where it is positive and where it is negative.
struct Correlations {
  double positive = 0, negative = 0;
};

/// A deformation at one resolution.
class LevelFit {
 public:
  /// The deformation must outlive this.
  LevelFit(Loops& loops, const LevelBoxes& boxes, const PyramidLevel& fixed, const PyramidLevel& moving,
           Deformation& deformation);

  /// The most that one takes from a backend.
  static int64_t bytes(const LevelBoxes& boxes, const Deformation& deformation, Contrast contrast);

  bool has_overlap() const { return pair_.total_weight > 0; }
  Correlations correlations();
  /// Changes the deformation.
  void improve(Contrast contrast, const Stiffness& stiffness, int iterations);

  /// The cost that improve() lowers, and its derivatives by the coefficients in voxels.
  std::pair<double, std::vector<float>> cost(Contrast contrast, const Stiffness& stiffness);

 private:
  std::unique_ptr<Dissimilarity> dissimilarity(Contrast contrast);
  /// Both arrays are in RoomyBuffers.
  double evaluate(Dissimilarity& dissimilarity, const Stiffness& stiffness, const float* coefficients, float* gradient);

  Loops& loops_;
  Deformation& deformation_;
  double voxel_mm_;
  LevelPair pair_;
  Int3 knots_;
  RoomyBuffer coefficients_, laplacians_, scratch_;
};

}  // namespace twinvox::registration
