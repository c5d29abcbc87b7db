#include "apps/cli/command.h"
#include "backend/dwi_operations.h"
#include "core/parallel.h"
#include "dwi/acquisition/images.h"
#include "jobs/dwi_jobs.h"
#include "run/host.h"

namespace twinvox::cli {
namespace {

struct HeadPhantomArguments {
  DwiPhantomRequest request;
  std::vector<int64_t> size{request.phantom.grid.size.x, request.phantom.grid.size.y, request.phantom.grid.size.z};
  std::vector<double> voxel{request.phantom.grid.spacing.x};
};

ExitCode run_phantom(const HeadPhantomArguments& given) {
  const std::vector<int64_t>& size = given.size;
  const std::vector<double>& voxel = given.voxel;
  if (size.size() == 2 || voxel.size() == 2) throw InputError("--size and --voxel take one value, or three");
  DwiPhantomRequest request = given.request;
  CentredGrid& grid = request.phantom.grid;
  for (int axis = 0; axis < 3; ++axis) grid.size = grid.size.with(axis, static_cast<int>(size[axis % size.size()]));
  grid.spacing = narrowed(Vec3{voxel[0], voxel[1 % voxel.size()], voxel[2 % voxel.size()]});
  if (grid.voxels() > max_volume_voxels) throw InputError("--size may give at most {} voxels", max_volume_voxels);
  request.output_type = output_type_from_environment();
  set_thread_count(default_thread_count());
  write_dwi_phantom(request);
  return ExitCode::done;
}

}  // namespace

Command phantom_dwi_command(CommonOptions& /*common*/) {
  const auto given = std::make_shared<HeadPhantomArguments>();
  HeadPhantomSettings& head = given->request.phantom;
  const OptionGroup acquisition{
      "Acquisition",
      {{"--size X,Y,Z", "Voxels (default {}); the head fills them", integers(given->size, 3, {8, max_volume_axis})},
       {"--voxel X,Y,Z", "Their size in mm (default {})", numbers(given->voxel, 3, {0.01, 100})},
       {"--shells B,...", "b-values (default {}); a b=0 volume precedes every 12 others",
        numbers(head.shells, 8, {400, 20000})},
       {"--directions N", "In each shell (default {})", integer(head.directions, {1, 512})},
       {"--half-sphere", "Keep the directions in one half of the sphere", turns_on(head.half_sphere)},
       {"--unshelled", "Give every volume its own b-value, from 30% to 100% of its shell's", turns_on(head.unshelled)},
       {"--multiband N", "Slices excited together (default {})", integer(head.multiband, {1, 16})},
       {"--phase-axis AXIS", "x, y (default) or z", choice(head.axis, {{"y", 1}, {"x", 0}, {"z", 2}})},
       {"--oversample N", "Points that each voxel averages along that axis (default {})",
        integer(head.oversampling, {1, 16})},
       {"--both-polarities", "Repeat the series with the phase encoding reversed", turns_on(head.both_polarities)}}};
  const OptionGroup flaws{
      "Flaws",
      {{"--motion SCALE", "Of a drift of 0.1 mm and 0.1 degrees a volume, with jumps (default {})",
        number(head.motion, {0, 20})},
       {"--within SIZE", "Of nods within a third of the volumes, in mm and degrees (default {})",
        number(head.within, {0, 20})},
       {"--eddy SCALE", "Of eddy fields that displace by about 1 mm at b=1000 (default {})",
        number(head.eddy, {0, 10})},
       {"--field HZ", "Peak of the susceptibility field (default {})", number(head.field_hz, {-500, 500})},
       {"--field-change HZ", "Its peak change for each degree of pitch or roll (default {})",
        number(head.field_change, {-50, 50})},
       {"--dropouts SHARE", "Of the weighted excitations that lose signal (default {})", number(head.dropouts, {0, 1})},
       {"--snr RATIO", "Of tissue at b=0 (default {})", number(head.snr, {1})},
       {"--seed N", "Of everything random (default {})", integer(head.seed, {0})}}};
  const OptionGroup outputs{
      "Output",
      {{"-o, --output FOLDER", "For the series, its tables and the truth", output(given->request.folder), required},
       {"--no-truth-image", "Leave out the flawless series, which is as large as the other",
        turns_off(given->request.truth_image)}}};
  return {.name = "phantom dwi",
          .summary = "Simulate a diffusion series with known motion, eddy currents and dropouts.",
          .example = "twinvox phantom dwi --dropouts 0.02 -o head",
          .groups = {acquisition, flaws, outputs},
          .run = [given](const Arguments&) { return run_phantom(*given); }};
}

}  // namespace twinvox::cli
