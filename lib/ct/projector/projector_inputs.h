#pragma once

#include "ct/projector/projector.h"
#include "operation/operation.h"

namespace twinvox::ct {

/// Marks an operation as one for the CPU, because of an option.
void move_to_cpu(Outline& outline, std::string_view option);

/// The projectors that were asked for by name.
struct ProjectorRequest {
  std::optional<RaySum> forward;
  std::optional<Backprojection> backward;
  double step = 0;           ///< See ProjectorChoice.
  bool reconstructs = true;  ///< Otherwise it only projects, for which rays may well pass between voxels.
};

/// How many voxels apart the rays of neighbouring pixels are at the middle of a volume, in a typical view and in the
/// direction in which that is more.
double ray_spacing_in_voxels(const Geometry& geometry, const Grid& detector, const Grid& volume);

/// A choice of projectors, with the images that clip their rays.
class ProjectorInputs {
 public:
  /// Either image may be null.
  ProjectorInputs(const ProjectorRequest& request, const Source* near_clip, const Source* far_clip);

  /// Final only after check().
  const ProjectorChoice& choice() const { return choice_; }
  bool is_clipped() const { return bytes() > 0; }
  /// What read() will hold.
  int64_t bytes() const;

  /// Chooses what the request left open, and throws an InputError unless they suit the scan. The volume is in the
  /// geometry's frame.
  void check(const Geometry& geometry, const std::string& geometry_name, const Grid& stack, const Grid& volume,
             Outline& outline, Findings& findings);
  void check_clips() const;
  /// Valid while this lives.
  ProjectorChoice read();

 private:
  void suit_to_voxels(double ray_spacing, Findings& findings);

  ProjectorRequest request_;
  ProjectorChoice choice_;
  std::array<const Source*, 2> clips_;
  std::array<std::vector<float>, 2> values_;
};

}  // namespace twinvox::ct
