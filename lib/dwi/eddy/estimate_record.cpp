#include "dwi/eddy/estimate_record.h"

namespace twinvox {
namespace {

/// The replaced slices are stored as two arrays: which they are, and their samples one after another.
void each_array(auto& estimate, std::vector<SliceId>& slices, std::vector<float>& samples, const auto& visit) {
  visit("parameters", estimate.parameters);
  visit("hyperparameters", estimate.hyperparameters.values);
  visit("hyperparameters_are_fitted", estimate.hyperparameters.fitted);
  visit("shell_variances", estimate.shell_variances);
  visit("slice_scores", estimate.scores);
  visit("shell_offsets", estimate.shell_offsets);
  visit("replaced_slices", slices);
  visit("replaced_samples", samples);
  visit("excitation_offsets", estimate.excitation_offsets);
  visit("field_changes", estimate.field_changes.hz_per_degree);
  visit("field_change_coefficients", estimate.field_changes.coefficients);
  visit("step_share", estimate.relaxation.share);
  visit("step_persistence", estimate.relaxation.persistence);
  visit("last_step", estimate.relaxation.last_step);
}

}  // namespace

void save_estimate(Store& store, const std::string& name, const Estimate& estimate) {
  std::vector<SliceId> slices;
  std::vector<float> samples;
  for (const auto& [slice, values] : estimate.replaced_slices) {
    slices.push_back(slice);
    samples.insert(samples.end(), values.begin(), values.end());
  }
  Record record;
  each_array(estimate, slices, samples, [&](const char* key, const auto& value) { record.put(key, value); });
  store.save(name, record);
}

std::optional<Estimate> load_estimate(const Store& store, const std::string& name) {
  const std::optional<Record> record = store.load(name);
  if (!record) return std::nullopt;
  Estimate estimate;
  std::vector<SliceId> slices;
  std::vector<float> samples;
  each_array(estimate, slices, samples, [&](const char* key, auto& value) { record->get(key, value); });
  for (size_t k = 0; k < slices.size(); ++k) {
    const auto values = std::span(samples).subspan(k * samples.size() / slices.size(), samples.size() / slices.size());
    estimate.replaced_slices[slices[k]].assign(values.begin(), values.end());
  }
  return estimate;
}

}  // namespace twinvox
