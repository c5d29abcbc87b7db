#include "dwi/pipeline/further_steps.h"

#include "backend/dwi_operations.h"
#include "dwi/cleaning/denoising.h"
#include "dwi/cleaning/noise_map.h"
#include "dwi/cleaning/ringing.h"
#include "dwi/pipeline/brain_mask.h"

namespace twinvox {

void FurtherSteps::check(const DwiSession& session, Findings& findings) const {
  for (const AcquiredSeries& series : session.series()) {
    if (!series.is_kept) continue;
    const std::string& name = series.image->name();
    if (denoises) {
      check_denoising(name, session.grid(), series.image->volumes());
      NoiseModel(series.scans).require_freedom(name, "add --skip denoise");
    }
    if (removes_ringing) check_ringing(name, session.grid(), {series.protocol.slice_axis.value_or(2)});
    if (removes_ringing && series.protocol.slice_axis.value_or(2) == series.scans[0].axis) {
      throw InputError(
          "{} is phase-encoded along the axis that its slices are taken to lie across; add SliceEncodingDirection to "
          "its sidecar, or add --skip degibbs",
          name);
    }
    if (cleans()) warn_of_zero_filling(series.protocol, name, findings);
  }
  if (fits_tensors && tensor_volumes(session.scans()).empty())
    throw InputError("the directions of {} do not determine a tensor; add --skip tensor", session.first().name());
  if (anatomy != nullptr) {
    if (anatomy->volumes() != 1)
      throw InputError("{} has {} volumes; give --anat a single one", anatomy->name(), anatomy->volumes());
    session.first().pose_to(*anatomy);
  }
  if (const Grid grid = grid_for(session.first());
      regrids() && (grid.samples() > max_volume_voxels || std::ranges::max(grid.size) > max_volume_axis))
    throw InputError("the result would have {} voxels, and the limit is {}; raise --voxel", to_text(grid.size),
                     max_volume_voxels);
}

Grid FurtherSteps::grid_for(const SeriesSource& series) const {
  if (!regrids()) return series.stored_grid();
  const Grid& like = (anatomy != nullptr ? *anatomy : series).stored_grid();
  const double mm = voxel_mm.value_or(smallest_spacing(series.stored_grid()));
  Size3 size;
  for (int axis = 0; axis < 3; ++axis)
    size[axis] = std::llround(
        std::clamp<double>(static_cast<double>(like.size[axis]) * like.spacing[axis] / mm, 1, max_axis_samples));
  Grid grid = centred_grid(size, {mm, mm, mm}, like.direction);
  grid.origin = grid.origin + grid_centre(like);
  return grid;
}

Cleaning clean(const DwiSession& session, const FurtherSteps& steps, DwiImages& images, const Context& context) {
  // The head moves within the images, and the correction reads a little beyond it.
  constexpr double margin_voxels = 4;
  const CentredGrid& grid = session.grid();
  Monitor& monitor = context.monitor;
  const auto unseen = [](double /*share*/) {};
  Cleaning cleaning;
  for (size_t place = 0; place < session.series().size() && session.series()[place].is_kept; ++place) {
    const AcquiredSeries& series = session.series()[place];
    const std::span<float> samples = images.samples_of(session, place);
    const auto watched = [&](const char* stage, Cleaning::Change& change, int64_t volume, const auto& step) {
      const std::span<const float> shown =
          samples.subspan(volume * grid.voxels(), place == session.reference() ? grid.voxels() : 0);
      change.before.insert(change.before.end(), shown.begin(), shown.end());
      const Stopwatch clock;
      step();
      monitor.add_seconds(stage, clock.seconds());
      change.after.insert(change.after.end(), shown.begin(), shown.end());
    };
    if (steps.denoises) {
      std::vector<std::uint8_t> within;
      std::vector<float> noise;
      {
        const HostStage stage(monitor, "noise_map");
        within = voxels_with_signal(
            samples, grid, dilated(images.mask(), grid, margin_voxels * std::max(grid.spacing.x, grid.spacing.y)));
        noise = NoiseModel(series.scans).map_of(samples, grid, within, series.scans[0].axis);
      }
      watched("denoise", cleaning.denoising,
              std::ranges::max_element(series.scans, {}, &Encoding::b) - series.scans.begin(),
              [&] { denoise(samples, grid, noise, within, context.backend, context.limits, monitor, unseen); });
      if (place == session.reference()) cleaning.noise = std::move(noise);
    }
    if (steps.removes_ringing) {
      watched("degibbs", cleaning.ringing, series.first_unweighted().value_or(0), [&] {
        remove_ringing(samples, grid, {series.protocol.slice_axis.value_or(2)}, context.backend, context.limits,
                       unseen);
      });
    }
  }
  return cleaning;
}

}  // namespace twinvox
