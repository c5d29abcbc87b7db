#pragma once

#include "ct/projector/projector.h"
#include "jobs/input_volume.h"

namespace twinvox {

/// How far the backends may differ in what a projector computes, as a relative L2 norm.
inline constexpr double projector_tolerance = 1e-4;

struct ProjectorRequest {
  ct::ProjectorChoice choice;
  Path near_clip, far_clip;  ///< Each may be empty.
};

/// Marks a job as one for the CPU, because of an option.
void move_to_cpu(JobOutline& outline, std::string_view option);

/// A choice of projectors that suits a scan, with its clip images.
class ProjectorInputs {
 public:
  ProjectorInputs(const ProjectorRequest& request, const ct::Geometry& geometry, const Path& geometry_file,
                  const Grid& stack, const Grid& volume, JobOutline& outline);

  void check(const Workspace& workspace);
  /// What read() will hold.
  int64_t bytes() const;
  /// Valid while this lives.
  ct::ProjectorChoice read(const Workspace& workspace);

 private:
  ct::ProjectorChoice choice_;
  std::array<std::optional<InputVolume>, 2> clips_;
  std::array<std::vector<float>, 2> values_;
};

}  // namespace twinvox
