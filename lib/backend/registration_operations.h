#pragma once

#include <memory>
#include <span>
#include <vector>

#include "maths/grid_map.h"
#include "maths/matching.h"

namespace twinvox {
namespace registration {

/// What it points to outlives the Matcher.
struct Matching {
  std::span<const MatchPoint> points;
  Target target;
  int bins = 0;

  /// The most maps that one call of a Matcher takes.
  static constexpr int max_maps = 256;
  /// With room for the histograms, tables and sums of one call.
  std::int64_t device_bytes() const {
    return 4 * padded(target.size).product() * (target.trust == nullptr ? 1 : 2) + 2 * points.size_bytes() +
           max_maps * (std::int64_t{12} * bins * bins + 128);
  }
};

/// Compares points with a target under several maps at once. The same call always gives the same bits.
class Matcher {
 public:
  virtual ~Matcher() = default;

  /// Bins × bins counts for each map.
  virtual std::vector<std::uint64_t> histograms(std::span<const IndexMap> maps) = 0;
  /// For each map, the slope_terms of the sum of its histogram times its table, with a whole count as 1. The points'
  /// weights are held still, so that no pull towards more or less overlap arises.
  virtual std::vector<double> slopes(std::span<const IndexMap> maps, std::span<const float> tables) = 0;
};

/// Adds up the terms of each map's `parts` in order.
inline std::vector<double> slopes_from_parts(std::span<const float> terms, std::int64_t parts) {
  std::vector<double> sums(terms.size() / parts);
  for (size_t at = 0; at < terms.size(); ++at)
    sums[at / slope_terms / parts * slope_terms + at % slope_terms] += terms[at];
  return sums;
}

/// The samples outlive the Resampler. With `nearest` they and the fill may be any bits, which are only copied.
struct ResampleSource {
  Int3 size;
  std::span<const float> samples;
  Interpolation interpolation = Interpolation::linear;
  float fill = 0;

  /// What a spline's coefficients take while they are worked out.
  std::int64_t spline_bytes() const { return interpolation == Interpolation::spline ? 8 * padded(size).product() : 0; }
};

class Resampler {
 public:
  virtual ~Resampler() = default;

  /// Fills a grid, on a GPU of fewer than 2^31 voxels. The source ends half a voxel beyond its outermost centres.
  virtual void resample(const GridMap& map, Int3 size, std::span<float> samples) = 0;
};

}  // namespace registration

class RegistrationOperations {
 public:
  virtual ~RegistrationOperations() = default;

  virtual std::unique_ptr<registration::Matcher> open_matcher(const registration::Matching& matching) = 0;
  virtual std::unique_ptr<registration::Resampler> open_resampler(const registration::ResampleSource& source) = 0;
};

}  // namespace twinvox
