#include "io/fsl/topup_outputs.h"

#include "io/fsl/eddy_tables.h"

namespace twinvox {
namespace {

constexpr const char *coefficients_suffix = "_fieldcoef", *movements_suffix = "_movpar.txt";
constexpr Tolerance unwarped_tolerance{.relative_l2 = 1e-3};

std::string numbered(const std::string& base, int64_t volume) {
  return fmt::format("{}_{:02}", without_image_extension(base), volume + 1);
}

}  // namespace

void TopupOutputs::declare(const SeriesSource& series, Job& job) const {
  std::vector<Output>& outputs = job.outputs;
  const auto image = [&](const std::string& name, std::optional<Tolerance> tolerance = std::nullopt) {
    add_image_outputs(outputs, output_type, name, tolerance);
  };
  add_image_outputs(outputs, output_type, base + coefficients_suffix, displacement_tolerance, displacements_stand_in);
  outputs.push_back({base + movements_suffix, Tolerance{.max_absolute = 0.01}});
  if (!field.empty()) image(field);
  if (!corrected.empty()) image(corrected, unwarped_tolerance);
  const auto count = [](const std::string& name, int64_t volumes) { return name.empty() ? 0 : volumes; };
  const int64_t for_each = count(corrected, 1) + count(displacements, 3) + count(jacobians, 1);
  job.disk += output_type.disk_for((count(field, 1) + for_each * series.volumes()) * series.grid().voxels());
  for (int64_t n = 0; n < series.volumes(); ++n) {
    if (!displacements.empty()) image(numbered(displacements, n));
    if (!jacobians.empty()) image(numbered(jacobians, n));
    if (!matrices.empty()) outputs.push_back({numbered(matrices, n) + ".mat"});
  }
  if (!log.empty()) outputs.push_back({log});
}

void TopupOutputs::write(const FslHeader& header, const FieldEstimate& estimate, const FieldResult& result,
                         const Job& job) const {
  const CentredGrid& grid = header.grid();
  const auto image = [&](const std::string& name, const FslHeader& kind, std::vector<float> samples) {
    FslWriter(job.staged(name), output_type, kind, std::ssize(samples) / kind.grid().voxels()).append(samples);
  };
  const SplineField& stored = result.stored;
  image(base + coefficients_suffix, FslHeader::of_coefficients(stored.counts(), stored.spacings(), grid),
        stored.coefficients);
  write_atomically(job.staged(base + movements_suffix), movements_text(estimate.to_reference));
  if (!field.empty()) image(field, header.with_intent(field_intent), result.hz);
  if (!corrected.empty()) image(corrected, header, result.corrected);
  for (int64_t n = 0; n < std::ssize(result.warps); ++n) {
    const EpiWarp& warp = result.warps[n];
    if (!displacements.empty()) {
      std::vector<float> components(3 * grid.voxels());
      std::ranges::copy(result.unwarper.displacement_mm(warp), &components[warp.axis * grid.voxels()]);
      image(numbered(displacements, n), header.with_intent(displacement_intent), std::move(components));
    }
    if (!jacobians.empty()) {
      image(numbered(jacobians, n), header.with_intent(0), result.unwarper.jacobian(warp));
    }
    if (!matrices.empty()) {
      write_atomically(job.staged(numbered(matrices, n) + ".mat"), flirt_text(estimate.to_reference[n], grid));
    }
  }
  if (!log.empty()) write_atomically(job.staged(log), log_text);
  write_atomically(job.scratch(displacements_stand_in), result.displacements_text());
}

}  // namespace twinvox
