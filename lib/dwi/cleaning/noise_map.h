#pragma once

#include <string>

#include "dwi/acquisition/acquisition.h"
#include "maths/centred_grid.h"

namespace twinvox {

/// Measures noise by what spherical harmonics leave of each shell. No eigenvalue of the images enters it.
class NoiseModel {
 public:
  explicit NoiseModel(const std::vector<Encoding>& scans);

  /// Throws an InputError unless the harmonics leave a degree of freedom.
  void require_freedom(const std::string& name, const char* remedy) const;

  /// A standard deviation for each voxel, from the voxels of the mask around it; zero far from any that shows noise.
  /// Misalignment is smooth along the readout, which lies across the `phase_axis`, and noise is not.
  std::vector<float> map_of(std::span<const float> samples, const CentredGrid& grid, std::span<const std::uint8_t> mask,
                            int phase_axis) const;

 private:
  struct Harmonics {
    std::vector<int64_t> volumes;
    std::vector<float> basis;  ///< Orthonormal, one after another.
  };

  void add_shell(const Shell& shell, const std::vector<Encoding>& scans, int order);
  std::vector<float> residual_squares(std::span<const float> samples, const CentredGrid& grid,
                                      std::span<const std::uint8_t> mask, int readout) const;

  std::vector<Harmonics> shells_;
  int64_t freedom_ = 0;
};

/// Over the voxels of the mask at which it is known; zero if there are none.
double median_noise(std::span<const float> noise, std::span<const std::uint8_t> mask);

}  // namespace twinvox
