#pragma once

#include <cstdint>
#include <span>

// Mutual information from a joint histogram with Parzen windows (Thévenaz and Unser, IEEE Trans. Image Processing 2000,
// 9:2083; Mattes et al., IEEE Trans. Medical Imaging 2003, 22:120).

namespace twinvox::registration {

enum class Metric { mutual_information, correlation, squared_differences };

/// How to read a joint histogram.
struct Measure {
  Metric metric = Metric::mutual_information;
  int bins = 0;
  /// Puts the target's values on the scale of the points', for squared differences.
  double target_scale = 1, target_offset = 0;
};

struct Similarity {
  double points = 0;  ///< The sum of their weights.
  /// What one image tells of the other, in nats: the mutual information, or that of Gaussian values with this
  /// correlation or these differences. So all three are 0 for unrelated images, and are maximised alike.
  double information = 0;
};

/// If `table` is not empty, it gets the information's derivative by each bin's count, up to a constant for each row.
Similarity similarity_of(std::span<const std::uint64_t> histogram, const Measure& measure, std::span<float> table);

}  // namespace twinvox::registration
