#include "apps/cli/command.h"
#include "backend/dwi_operations.h"
#include "core/parallel.h"
#include "dwi/acquisition/images.h"
#include "dwi/phantom/head_phantom.h"
#include "io/fsl/eddy_tables.h"
#include "io/fsl/fsl_writer.h"
#include "operation/host.h"
#include "run/workspace/claim.h"

namespace twinvox::cli {
namespace {

struct DwiPhantomRequest {
  HeadPhantomSettings phantom;
  Path folder;
  OutputType output_type;
  bool truth_image = true;
  std::vector<int64_t> size{phantom.grid.size.x, phantom.grid.size.y, phantom.grid.size.z};
  std::vector<double> voxel{phantom.grid.spacing.x};
};

std::map<std::string, std::string> tables_of(const HeadPhantom& phantom) {
  std::vector<double> b_values;
  std::vector<int> rows;
  std::vector<Vec3> gradients;
  for (const Encoding& scan : phantom.scans()) {
    b_values.push_back(scan.b);
    rows.push_back(scan.readout > 0 ? 1 : 2);
    gradients.push_back(scan.gradient);
  }
  const Encoding& first = phantom.scans().front();
  std::string encodings, groups;
  for (const int sign : {1, -1}) {
    for (int axis = 0; axis < 3; ++axis) encodings += fmt::format("{} ", axis == first.axis ? sign : 0);
    encodings += fmt::format("{}\n", first.readout);
  }
  for (const std::vector<int64_t>& group : phantom.slice_groups()) groups += fmt::format("{}\n", fmt::join(group, " "));
  return {{"dwi.bval", fmt::format("{}\n", fmt::join(b_values, " "))},
          {"dwi.bvec", vectors_text(gradients)},
          {"index.txt", fmt::format("{}\n", fmt::join(rows, " "))},
          {"acqp.txt", encodings},
          {"slspec.txt", groups},
          {"truth.eddy_parameters", parameters_text(phantom.parameters(), static_cast<int>(FieldModel::quadratic))},
          {"truth.eddy_outlier_map", outlier_map_text(phantom.dropouts(), phantom.grid().size.z)}};
}

/// Writes a series, its tables and the truth into the folder: all of them, or none.
void write_dwi_phantom(const DwiPhantomRequest& request) {
  const HeadPhantom phantom(request.phantom);
  std::error_code failure;
  std::filesystem::create_directories(request.folder, failure);
  if (failure)
    throw InputError("cannot make the folder {}: {}; choose another", request.folder.string(), failure.message());
  check_writable(request.folder / "dwi.bval");
  ClaimedFolder claimed(request.folder / ".phantom.partial");
  claimed.empty();
  const Workspace& workspace = claimed.workspace();

  const FslHeader header(phantom.grid());
  const auto write_image = [&](const char* name, int64_t volumes, auto draw) {
    FslWriter writer(workspace.staged(name).string(), request.output_type, header, volumes);
    std::vector<float> samples(phantom.grid().voxels());
    for (int64_t n = 0; n < volumes; ++n) {
      draw(n, samples);
      writer.append(samples);
    }
  };
  const int64_t volumes = std::ssize(phantom.scans());
  write_image("dwi", volumes, [&](int64_t n, std::vector<float>& samples) { phantom.acquire(n, samples); });
  if (request.truth_image) {
    write_image("truth", volumes, [&](int64_t n, std::vector<float>& samples) { phantom.draw_truth(n, samples); });
  }
  write_image("mask", 1,
              [&](int64_t, std::vector<float>& samples) { std::ranges::copy(phantom.mask(), samples.begin()); });
  write_image("field", 1, [&](int64_t, std::vector<float>& samples) { samples = phantom.field_hz(); });
  if (request.phantom.field_change != 0) {
    std::vector<float> changes = phantom.field_changes();
    FslWriter(workspace.staged("truth.eddy_mbs_first_order_fields").string(), request.output_type, header, 2)
        .append(changes);
  }
  if (!phantom.excitation_offsets().empty()) {
    write_atomically(workspace.staged("truth.eddy_movement_over_time"),
                     movement_over_time_text(phantom.parameters(), phantom.excitation_offsets()));
  }
  for (const auto& [name, text] : tables_of(phantom)) write_atomically(workspace.staged(name), text);

  const std::vector<std::filesystem::directory_entry> staged(
      std::filesystem::directory_iterator(workspace.staged("dwi").parent_path()), {});
  std::ranges::for_each(staged, sync_if_present);
  for (const Path& file : staged) move_into_place(file, request.folder / file.filename());
}

ExitCode run_phantom(DwiPhantomRequest request) {
  const std::vector<int64_t>& size = request.size;
  const std::vector<double>& voxel = request.voxel;
  if (size.size() == 2 || voxel.size() == 2) throw InputError("--size and --voxel take one value, or three");
  CentredGrid& grid = request.phantom.grid;
  for (int axis = 0; axis < 3; ++axis) grid.size = grid.size.with(axis, static_cast<int>(size[axis % size.size()]));
  grid.spacing = narrowed(Vec3{voxel[0], voxel[1 % voxel.size()], voxel[2 % voxel.size()]});
  if (grid.voxels() > max_volume_voxels) throw InputError("--size may give at most {} voxels", max_volume_voxels);
  request.output_type = output_type_from_environment();
  set_thread_count(affordable_threads(default_thread_count()));
  write_dwi_phantom(request);
  return ExitCode::done;
}

}  // namespace

Command phantom_dwi_command(CommonOptions& /*common*/) {
  const auto given = std::make_shared<DwiPhantomRequest>();
  HeadPhantomSettings& head = given->phantom;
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
      {{"-o, --output FOLDER", "For the series, its tables and the truth", output(given->folder), required},
       {"--no-truth-image", "Leave out the flawless series, which is as large as the other",
        turns_off(given->truth_image)}}};
  return {.name = "phantom dwi",
          .summary = "Simulate a diffusion series with known motion, eddy currents and dropouts.",
          .example = "twinvox phantom dwi --dropouts 0.02 -o head",
          .groups = {acquisition, flaws, outputs},
          .run = [given](const Arguments&) { return run_phantom(*given); }};
}

}  // namespace twinvox::cli
