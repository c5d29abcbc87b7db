#include "api/eddy_result.h"

#include "core/page_buffer.h"

namespace twinvox::v1 {

void note_dependence(Call& call, std::span<const twinvox::Encoding> scans) {
  std::vector<double> numbers;
  for (const twinvox::Encoding& scan : scans)
    numbers.insert(numbers.end(),
                   {scan.b, scan.gradient.x, scan.gradient.y, scan.gradient.z, 1.0 * scan.axis, scan.readout});
  call.depends_on(numbers);
}

Image image_on(const twinvox::Grid& grid, int64_t volumes, const std::function<void(const VolumeSink&)>& fill) {
  const auto pages = std::make_shared<PageBuffer>(volumes * grid.samples());
  const std::span samples(pages->data(), volumes * grid.samples());
  auto next = samples.begin();
  fill([&](std::span<float> some) { next = std::ranges::copy(some, next).out; });
  if (determinant(grid.direction) > 0) reverse_rows(samples, centred(grid));
  return Hidden::changed(Image(public_grid(grid), samples), [&](auto& values) { values.owned = pages; });
}

Image image_on(const twinvox::Grid& grid, std::vector<float> samples) {
  if (samples.empty()) return {};
  return image_on(grid, std::ssize(samples) / grid.samples(), [&](const VolumeSink& sink) { sink(samples); });
}

void take_tables(const Estimation& estimation, const Estimate& estimate, Hidden::ValuesOf<EddyResult>& result) {
  const EddyProblem& problem = estimation.problem();
  result = {};  // An attempt on another backend may have come this far.
  const auto add_volume = [&](int64_t n, const Vec3& gradient) {
    result.b_values.push_back(problem.scans[n].b);
    result.gradients.push_back({gradient.x, gradient.y, gradient.z});
  };
  const bool restores = problem.settings.restoration_lambda.has_value();
  for (int64_t n = 0; n < problem.volumes(); ++n) {
    result.movements.push_back(to_eddy(estimate.parameters[n].pose));
    if (!restores) add_volume(n, gradient_in_head(estimate.parameters[n], problem.scans[n]));
  }
  for (const VolumePair& pair : restores ? pair_volumes(problem).pairs : std::vector<VolumePair>())
    add_volume(pair[0], gradient_of_pair(problem, estimate.parameters, pair));
  const int64_t slices = estimation.level().grid().size.z;
  for (int64_t k = 0; k < std::ssize(estimate.scores); ++k) {
    if (estimate.scores[k].is_outlier != 0) result.outliers.push_back({k / slices, k % slices});
  }
}

void take_final_series(const DwiResults& found, FinalSeries& series, Hidden::ValuesOf<EddyResult>& result) {
  const twinvox::Grid& grid = series.grid();
  result.corrected = image_on(grid, std::ssize(series.scans()), [&](const VolumeSink& sink) { series.write(sink); });
  result.mask = image_on(grid, {series.mask().begin(), series.mask().end()});
  result.gradients.clear();
  for (const twinvox::Encoding& scan : series.scans())
    result.gradients.push_back({scan.gradient.x, scan.gradient.y, scan.gradient.z});
  if (found.steps.denoises) result.maps["noise"] = image_like(found.session.first(), found.cleaning.noise);
  if (found.steps.removes_bias) result.maps["bias"] = image_like(found.session.first(), series.bias());
  if (const std::optional<TensorField>& tensors = series.tensors()) {
    for (const TensorMap& map : tensor_maps())
      result.maps[map.name] = image_on(grid, tensors->image(map, fsl_axes(grid.direction)));
  }
}

void take_images(const EddyOutputs& wanted, const SeriesSource& series, Estimation& estimation,
                 const Estimate& estimate, Hidden::ValuesOf<EddyResult>& result) {
  const EddyProblem& problem = estimation.problem();
  const std::span<const float> field = estimation.level().field_hz();
  result.field = image_like(series, {field.begin(), field.end()});
  std::vector<float> maps;
  const auto compare = [&](const VolumeSink& residuals) {
    maps = residuals_and_contrast(estimation, estimate, residuals);
  };
  if (wanted.residuals) {
    result.residuals = image_on(series.stored_grid(), problem.volumes(), compare);
  } else if (wanted.contrast_maps) {
    compare([](std::span<float>) {});
  }
  if (wanted.contrast_maps) result.contrast_maps = image_like(series, std::move(maps));
}

Report EddyResult::report() const { return Hidden::values_of(*this).report; }
std::vector<std::array<double, 6>> EddyResult::movements() const { return Hidden::values_of(*this).movements; }
std::vector<std::array<double, 3>> EddyResult::rotated_gradients() const { return Hidden::values_of(*this).gradients; }
std::vector<Outlier> EddyResult::outliers() const { return Hidden::values_of(*this).outliers; }
std::vector<double> EddyResult::b_values() const { return Hidden::values_of(*this).b_values; }
Image EddyResult::corrected() const { return Hidden::values_of(*this).corrected; }
Image EddyResult::mask() const { return Hidden::values_of(*this).mask; }
Image EddyResult::field() const { return Hidden::values_of(*this).field; }
Image EddyResult::contrast_maps() const { return Hidden::values_of(*this).contrast_maps; }
std::map<std::string, Image> EddyResult::maps() const { return Hidden::values_of(*this).maps; }
Image EddyResult::residuals() const { return Hidden::values_of(*this).residuals; }

}  // namespace twinvox::v1
