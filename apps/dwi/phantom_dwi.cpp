#include "apps/cli/command.h"
#include "backend/dwi_operations.h"
#include "core/error.h"
#include "core/parallel.h"
#include "dwi/acquisition/images.h"
#include "jobs/dwi_jobs.h"
#include "run/host.h"

namespace twinvox {
namespace {

CentredGrid centred_grid_from(const Arguments& arguments, CentredGrid grid) {
  const std::vector<int64_t> size = arguments.integers("size", 3, {8, max_volume_axis});
  const std::vector<double> voxel = arguments.numbers("voxel", 3, {0.01, 100});
  if (size.size() == 2 || voxel.size() == 2) throw InputError("--size and --voxel take one value, or three");
  Vec3 spacing = widened(grid.spacing);
  for (int axis = 0; axis < 3; ++axis) {
    if (!size.empty()) grid.size = grid.size.with(axis, static_cast<int>(size[axis % size.size()]));
    if (!voxel.empty()) spacing[axis] = voxel[axis % voxel.size()];
  }
  if (grid.voxels() > max_volume_voxels) throw InputError("--size may give at most {} voxels", max_volume_voxels);
  return {grid.size, narrowed(spacing)};
}

ExitCode run_phantom(const Arguments& arguments) {
  HeadPhantomSettings head;
  head.grid = centred_grid_from(arguments, head.grid);
  if (arguments.has("shells")) head.shells = arguments.numbers("shells", 8, {400, 20000});
  head.directions = arguments.integer("directions", {1, 512}).value_or(head.directions);
  head.multiband = arguments.integer("multiband", {1, 16}).value_or(head.multiband);
  head.axis = static_cast<int>(std::string("xyz").find(arguments.choice("phase-axis", {"y", "x", "z"})));
  head.half_sphere = arguments.has("half-sphere");
  head.unshelled = arguments.has("unshelled");
  head.both_polarities = arguments.has("both-polarities");
  head.oversampling = static_cast<int>(arguments.integer("oversample", {1, 16}).value_or(head.oversampling));
  head.motion = arguments.number("motion", {0, 20}).value_or(head.motion);
  head.eddy = arguments.number("eddy", {0, 10}).value_or(head.eddy);
  head.field_hz = arguments.number("field", {-500, 500}).value_or(head.field_hz);
  head.within = arguments.number("within", {0, 20}).value_or(head.within);
  head.field_change = arguments.number("field-change", {-50, 50}).value_or(head.field_change);
  head.dropouts = arguments.number("dropouts", {0, 1}).value_or(head.dropouts);
  head.snr = arguments.number("snr", {1}).value_or(head.snr);
  head.seed = arguments.integer("seed", {0}).value_or(1);
  set_thread_count(default_thread_count());
  write_dwi_phantom({head, arguments.text("output"), output_type_from_environment(), !arguments.has("no-truth-image")});
  return ExitCode::done;
}

}  // namespace

Command phantom_dwi_command() {
  return {.name = "phantom dwi",
          .summary = "Simulate a diffusion series with known motion, eddy currents and dropouts.",
          .example = "twinvox phantom dwi --dropouts 0.02 -o head",
          .groups = {{"Acquisition",
                      {{"size", "X,Y,Z", "Voxels (default 60,72,52); the head fills them"},
                       {"voxel", "X,Y,Z", "Their size in mm (default 3)"},
                       {"shells", "B,...", "b-values (default 1000,2000); a b=0 volume precedes every 12 others"},
                       {"directions", "N", "In each shell (default 24)"},
                       {"half-sphere", "", "Keep the directions in one half of the sphere"},
                       {"unshelled", "", "Give every volume its own b-value, from 30% to 100% of its shell's"},
                       {"multiband", "N", "Slices excited together (default 2)"},
                       {"phase-axis", "AXIS", "x, y (default) or z"},
                       {"oversample", "N", "Points that each voxel averages along that axis (default 1)"},
                       {"both-polarities", "", "Repeat the series with the phase encoding reversed"}}},
                     {"Flaws",
                      {{"motion", "SCALE", "Of a drift of 0.1 mm and 0.1 degrees a volume, with jumps (default 1)"},
                       {"within", "SIZE", "Of nods within a third of the volumes, in mm and degrees (default 0)"},
                       {"eddy", "SCALE", "Of eddy fields that displace by about 1 mm at b=1000 (default 1)"},
                       {"field", "HZ", "Peak of the susceptibility field (default 0)"},
                       {"field-change", "HZ", "Its peak change for each degree of pitch or roll (default 0)"},
                       {"dropouts", "SHARE", "Of the weighted excitations that lose signal (default 0)"},
                       {"snr", "RATIO", "Of tissue at b=0 (default 40)"},
                       {"seed", "N", "Of everything random (default 1)"}}},
                     {"Output",
                      {{.name = "output",
                        .value = "FOLDER",
                        .help = "For the series, its tables and the truth",
                        .letter = 'o',
                        .required = true},
                       {"no-truth-image", "", "Leave out the flawless series, which is as large as the other"}}}},
          .run = run_phantom};
}

}  // namespace twinvox
