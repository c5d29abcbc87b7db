#pragma once

#include <cstdint>
#include <span>

#include "backend/backend.h"
#include "backend/registration_operations.h"
#include "core/monitor.h"
#include "registration/metric/pyramid.h"

namespace twinvox::registration {

// Mutual information from a joint histogram with Parzen windows (Thévenaz and Unser, IEEE Trans. Image Processing 2000,
// 9:2083; Mattes et al., IEEE Trans. Medical Imaging 2003, 22:120).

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

/// With fewer, a histogram says nothing of a pose.
inline constexpr int64_t fewest_points = 50;

enum class Model { rigid, affine };

/// A small change of pose: a shift, then a rotation or the nine entries of a matrix. Each is scaled to move the points
/// by about 1 mm, so that the length of a step is a distance.
using Step = std::array<double, slope_terms>;

/// Two pyramids, and where they are compared. A pose leads from the one that gives the points to the target.
struct ImagePair {
  Pyramid& source;
  Pyramid& target;
  Metric metric;
  Backend& backend;
  const Limits& limits;
  Monitor& monitor;
};

struct Evaluation {
  Similarity similarity;
  double overlap = 0;  ///< The share of the points that meet the target.
  /// Ranks poses whose overlaps differ: a small one is easily matched by chance.
  double score = 0;
  Step gradient{};
};

/// The comparison of a pair at one resolution.
class MetricLevel {
 public:
  MetricLevel(const ImagePair& pair, int step, int64_t points, int bins);

  double voxel_mm() const { return voxel_mm_; }

  /// With gradients if there is a model.
  std::vector<Evaluation> evaluate(std::span<const Affine> poses, std::optional<Model> model) const;
  /// The share of the variance in one image that a straight line from the other explains.
  double linear_share(const Affine& pose) const;
  Affine stepped(const Affine& pose, std::span<const double> step, Model model) const;
  /// About how far apart two poses put the points, in mm.
  double distance(const Affine& a, const Affine& b) const;

 private:
  IndexMap index_map(const Affine& pose) const;
  void evaluate_batch(std::span<const Affine> poses, std::optional<Model> model, std::span<Evaluation> found) const;
  Step gradient_by_step(const Affine& pose, std::span<const double> terms, Model model) const;
  double lever_about(int axis) const { return std::hypot(spread_[(axis + 1) % 3], spread_[(axis + 2) % 3]); }

  Monitor& monitor_;
  double voxel_mm_;
  Measure measure_;
  std::vector<MatchPoint> points_;
  double weight_ = 0;
  Vec3 centre_, spread_;
  Affine to_index_;
  std::unique_ptr<Matcher> matcher_;
};

}  // namespace twinvox::registration
