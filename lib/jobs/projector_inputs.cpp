#include "jobs/projector_inputs.h"

#include "core/error.h"

namespace twinvox {

void move_to_cpu(JobOutline& outline, std::string_view option) {
  if (!outline.needs_cpu) {
    outline.needs_cpu =
        Fault{FaultKind::other, "options", fmt::format("only the CPU computes {}", option), "To use a GPU, leave out"};
  } else {
    outline.needs_cpu->cause += fmt::format(" and {}", option);
    outline.needs_cpu->remedy += " and";
  }
  outline.needs_cpu->remedy += fmt::format(" {}", option.substr(0, option.find(' ')));
}

ProjectorInputs::ProjectorInputs(const ProjectorRequest& request, const ct::Geometry& geometry,
                                 const Path& geometry_file, const Grid& stack, const Grid& volume, JobOutline& outline)
    : choice_(request.choice) {
  const auto has_no_length = [](const ct::View& view) { return view.parallel() && view.rtk().sid == 0; };
  if (!(request.near_clip.empty() && request.far_clip.empty()) && std::ranges::any_of(geometry.views, has_no_length)) {
    throw InputError("{} has a parallel beam with no source distance, which clip images need; give one",
                     geometry_file.string());
  }
  if (choice_.backward == ct::Backprojection::voxel_based && geometry.cylinder_radius != 0)
    throw InputError("{} has a cylindrical detector; use --bp Joseph", geometry_file.string());
  const bool casts_rays = choice_.forward == ct::RaySum::ray_cast || choice_.backward == ct::Backprojection::ray_cast;
  const double shortest_step = std::min({volume.spacing.x, volume.spacing.y, volume.spacing.z}) / 100;
  if (casts_rays && choice_.step > 0 && choice_.step < shortest_step)
    throw InputError("--step must be at least a hundredth of a voxel, which is {:g}", shortest_step);

  outline.findings.corrects_first_release |= std::ranges::any_of(geometry.views, [&](const ct::View& view) {
    const Vec3 diagonal = volume.steps() * to_vector(volume.size);
    const double reach = norm(volume.origin + 0.5 * diagonal) + norm(diagonal) / 2;
    return std::abs(view.rtk().sdd - view.rtk().sid) < reach;  // Its rays ended at a detector within the volume.
  });
  if (choice_.forward != ct::RaySum::joseph) move_to_cpu(outline, "--fp other than Joseph");
  if (choice_.backward != ct::Backprojection::joseph) move_to_cpu(outline, "--bp other than Joseph");
  for (const auto& [index, path, option] : {std::tuple(0, request.near_clip, "--inferiorclipimage"),
                                            std::tuple(1, request.far_clip, "--superiorclipimage")}) {
    if (path.empty()) continue;
    clips_[index]
        .emplace(path, outline, fmt::format("clip-{}", index))
        .require_size(stack.size, "the projections have");
    move_to_cpu(outline, option);
  }
}

void ProjectorInputs::check(const Workspace& workspace) {
  for (std::optional<InputVolume>& clip : clips_) {
    if (clip && clip->check(workspace) > 1)
      throw InputError("all of {} is above 1; give shares of the way from the source to the detector", clip->name());
  }
}

int64_t ProjectorInputs::bytes() const {
  int64_t samples = 0;
  for (const std::optional<InputVolume>& clip : clips_) samples += clip ? clip->grid().samples() : 0;
  return 4 * samples;
}

ct::ProjectorChoice ProjectorInputs::read(const Workspace& workspace) {
  for (size_t index = 0; index < clips_.size(); ++index) {
    std::optional<InputVolume>& clip = clips_[index];
    if (!clip) continue;
    values_[index].resize(clip->grid().samples());
    clip->read(workspace, values_[index]);
  }
  choice_.near_clip = values_[0];
  choice_.far_clip = values_[1];
  return choice_;
}

}  // namespace twinvox
