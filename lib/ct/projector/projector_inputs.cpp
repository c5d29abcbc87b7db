#include "ct/projector/projector_inputs.h"

namespace twinvox::ct {

void move_to_cpu(Outline& outline, std::string_view option) {
  if (!outline.needs_cpu) {
    outline.needs_cpu =
        Fault{FaultKind::other, "options", fmt::format("only the CPU computes {}", option), "To use a GPU, leave out"};
  } else {
    outline.needs_cpu->cause += fmt::format(" and {}", option);
    outline.needs_cpu->remedy += " and";
  }
  outline.needs_cpu->remedy += fmt::format(" {}", option.substr(0, option.find(' ')));
}

void ProjectorInputs::check(const Geometry& geometry, const std::string& geometry_name, const Grid& stack,
                            const Grid& volume, Outline& outline, Findings& findings) const {
  const auto has_no_length = [](const View& view) { return view.parallel() && view.rtk().sid == 0; };
  if (is_clipped() && std::ranges::any_of(geometry.views, has_no_length)) {
    throw InputError("{} has a parallel beam with no source distance, which clip images need; give one", geometry_name);
  }
  if (choice_.backward == Backprojection::voxel_based && geometry.cylinder_radius != 0)
    throw InputError("{} has a cylindrical detector; use --bp Joseph", geometry_name);
  const bool casts_rays = choice_.forward == RaySum::ray_cast || choice_.backward == Backprojection::ray_cast;
  const double shortest_step = std::min({volume.spacing.x, volume.spacing.y, volume.spacing.z}) / 100;
  if (casts_rays && choice_.step > 0 && choice_.step < shortest_step)
    throw InputError("--step must be at least a hundredth of a voxel, which is {:g}", shortest_step);

  findings.corrects_first_release |= std::ranges::any_of(geometry.views, [&](const View& view) {
    const Vec3 diagonal = volume.steps() * to_vector(volume.size);
    const double reach = norm(volume.origin + 0.5 * diagonal) + norm(diagonal) / 2;
    return std::abs(view.rtk().sdd - view.rtk().sid) < reach;  // Its rays ended at a detector within the volume.
  });
  if (choice_.forward != RaySum::joseph) move_to_cpu(outline, "--fp other than Joseph");
  if (choice_.backward != Backprojection::joseph) move_to_cpu(outline, "--bp other than Joseph");
  for (size_t k = 0; k < clips_.size(); ++k) {
    if (clips_[k] == nullptr) continue;
    require_size(*clips_[k], stack.size, "the projections have");
    move_to_cpu(outline, k == 0 ? "--inferiorclipimage" : "--superiorclipimage");
  }
}

void ProjectorInputs::check_clips() const {
  for (const Source* clip : clips_) {
    if (clip != nullptr && check_samples(*clip) > 1)
      throw InputError("all of {} is above 1; give shares of the way from the source to the detector", clip->name());
  }
}

int64_t ProjectorInputs::bytes() const {
  int64_t samples = 0;
  for (const Source* clip : clips_) samples += clip != nullptr ? clip->grid().samples() : 0;
  return 4 * samples;
}

ProjectorChoice ProjectorInputs::read() {
  for (size_t k = 0; k < clips_.size(); ++k) {
    if (clips_[k] == nullptr) continue;
    values_[k].resize(clips_[k]->grid().samples());
    clips_[k]->read_volume(0, values_[k]);
  }
  choice_.near_clip = values_[0];
  choice_.far_clip = values_[1];
  return choice_;
}

}  // namespace twinvox::ct
