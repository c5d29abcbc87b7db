#pragma once

#include "ct/projector/projector.h"
#include "operation/operation.h"

namespace twinvox::ct {

/// Marks an operation as one for the CPU, because of an option.
void move_to_cpu(Outline& outline, std::string_view option);

/// A choice of projectors, with the images that clip their rays.
class ProjectorInputs {
 public:
  /// Either image may be null.
  ProjectorInputs(const ProjectorChoice& choice, const Source* near_clip, const Source* far_clip)
      : choice_(choice), clips_{near_clip, far_clip} {}

  const ProjectorChoice& choice() const { return choice_; }
  bool is_clipped() const { return bytes() > 0; }
  /// What read() will hold.
  int64_t bytes() const;

  /// Throws an InputError unless they suit the scan.
  void check(const Geometry& geometry, const std::string& geometry_name, const Grid& stack, const Grid& volume,
             Outline& outline, Findings& findings) const;
  void check_clips() const;
  /// Valid while this lives.
  ProjectorChoice read();

 private:
  ProjectorChoice choice_;
  std::array<const Source*, 2> clips_;
  std::array<std::vector<float>, 2> values_;
};

}  // namespace twinvox::ct
