#include <fmt/format.h>

#include "core/error.h"
#include "io/fsl/eddy_tables.h"
#include "jobs/dwi_jobs.h"
#include "run/workspace/claimed_folder.h"

namespace twinvox {
namespace {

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

}  // namespace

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

}  // namespace twinvox
