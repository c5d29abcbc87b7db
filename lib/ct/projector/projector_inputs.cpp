#include "ct/projector/projector_inputs.h"

#include "core/quantile.h"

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

double ray_spacing_in_voxels(const Geometry& geometry, const Grid& detector, const Grid& volume) {
  constexpr int64_t most_views = 64;
  const Vec3 middle = volume.position(middle_index(volume)), pixel = middle_index(detector);
  std::vector<double> spacings;
  for (const int64_t view : spread_over(std::ssize(geometry.views), most_views)) {
    const ViewRays rays = rays_of(geometry, view, detector);
    const Ray ray = rays.through(pixel.x, pixel.y);
    const double scale = rays.parallel ? 1 : dot(middle - rays.source, ray.direction) / norm(ray.origin - rays.source);
    const auto apart = [&](const Vec3& step, int64_t count) {
      return count == 1 ? 0 : norm(volume.to_index() * (scale * (step - dot(step, ray.direction) * ray.direction)));
    };
    spacings.push_back(std::max(apart(rays.column_step, detector.size[0]), apart(rays.row_step, detector.size[1])));
  }
  return quantile_of(spacings, 0.5);
}

ProjectorInputs::ProjectorInputs(const ProjectorRequest& request, const Source* near_clip, const Source* far_clip)
    : request_(request), clips_{near_clip, far_clip} {
  const bool names_footprint = request.forward == RaySum::footprint || request.backward == Backprojection::footprint;
  choice_.forward = request.forward.value_or(names_footprint ? RaySum::footprint : RaySum::joseph);
  choice_.backward = request.backward.value_or(names_footprint ? Backprojection::footprint : Backprojection::joseph);
  choice_.step = request.step;
}

void ProjectorInputs::suit_to_voxels(double ray_spacing, Findings& findings) {
  // Conjugate gradients with Joseph's pair leave a ripple of 1% at a spacing of 1, 3% at this one, and 17% at 1.5.
  constexpr double widest_joseph_spacing = 1.3;
  const bool spreads_rays = choice_.backward == Backprojection::joseph || choice_.backward == Backprojection::ray_cast;
  if (!(ray_spacing > widest_joseph_spacing) || (choice_.forward == RaySum::footprint && !spreads_rays)) return;
  if (request_.forward || request_.backward || is_clipped()) {
    findings.warn(
        "the voxels are {:.2g} times finer than the rays are apart, so the volume may have holes and moire; use a "
        "larger --spacing, or leave out {}",
        ray_spacing, is_clipped() ? "the clip images" : "--fp and --bp");
    return;
  }
  choice_.forward = RaySum::footprint;
  choice_.backward = Backprojection::footprint;
  findings.note("Projector: Footprint (the voxels are {:.2g} times finer than the rays are apart)", ray_spacing);
  findings.details.emplace("chosen_fp", std::string("Footprint"));
}

void ProjectorInputs::check(const Geometry& geometry, const std::string& geometry_name, const Grid& stack,
                            const Grid& volume, Outline& outline, Findings& findings) {
  if (request_.reconstructs) suit_to_voxels(ray_spacing_in_voxels(geometry, stack, volume), findings);
  if (is_clipped() && (choice_.forward == RaySum::footprint || choice_.backward == Backprojection::footprint))
    throw InputError("Footprint takes no clip images; leave them out, or use Joseph");
  const auto has_no_length = [](const View& view) { return view.parallel() && view.rtk().sid == 0; };
  if (is_clipped() && std::ranges::any_of(geometry.views, has_no_length)) {
    throw InputError("{} has a parallel beam with no source distance, which clip images need; give one", geometry_name);
  }
  if (choice_.backward == Backprojection::voxel_based && geometry.cylinder_radius != 0)
    throw InputError("{} has a cylindrical detector; use --bp Joseph", geometry_name);
  const bool casts_rays = choice_.forward == RaySum::ray_cast || choice_.backward == Backprojection::ray_cast;
  const double shortest_step = smallest_spacing(volume) / 100;
  if (casts_rays && choice_.step > 0 && choice_.step < shortest_step)
    throw InputError("--step must be at least a hundredth of a voxel, which is {:g}", shortest_step);

  findings.corrects_first_release |= std::ranges::any_of(geometry.views, [&](const View& view) {
    const Vec3 diagonal = volume.steps() * to_vector(volume.size);
    const double reach = norm(volume.origin + 0.5 * diagonal) + norm(diagonal) / 2;
    return std::abs(view.rtk().sdd - view.rtk().sid) < reach;  // Its rays ended at a detector within the volume.
  });
  if (choice_.forward != RaySum::joseph && choice_.forward != RaySum::footprint)
    move_to_cpu(outline, "--fp other than Joseph or Footprint");
  if (choice_.backward != Backprojection::joseph && choice_.backward != Backprojection::footprint)
    move_to_cpu(outline, "--bp other than Joseph or Footprint");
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
