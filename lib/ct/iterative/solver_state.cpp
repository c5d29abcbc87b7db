#include "ct/iterative/solver_state.h"

#include "ct/geometry/voxel_order.h"

namespace twinvox::ct {
namespace {

constexpr const char* state_record = "iterations";

/// Calls `visit(name, member)`.
void each_part(auto& progress, const auto& visit) {
  visit("iterations", progress.iterations);
  visit("updates", progress.updates);
  visit("joined_subsets", progress.joined_subsets);
  visit("has_converged", progress.has_converged);
  visit("misfit", progress.misfit);
  visit("residuals", progress.residuals);
  visit("changes", progress.changes);
}

}  // namespace

Record record_of(const SolverProgress& progress) {
  Record record;
  each_part(progress, [&](const char* name, const auto& member) { record.put(name, member); });
  return record;
}

SolverProgress progress_in(const Record& record) {
  SolverProgress progress;
  each_part(progress, [&](const char* name, auto& member) { record.get(name, member); });
  return progress;
}

SolverState::SolverState(const SolverProblem& problem, int second_axis)
    : size_(problem.size()),
      volumes_(problem.state_volumes()),
      second_axis_(second_axis),
      vectors_(problem.state.first(problem.state_size() - problem.first_gradient_size())),
      first_gradient_(problem.state.last(problem.first_gradient_size())) {}

bool SolverState::load(const Store& store) {
  const std::optional<Record> record = store.load(state_record);
  if (!record || record->arrays.at("vectors").bytes != 4 * std::ssize(vectors_)) return false;
  progress = progress_in(*record);
  record->get("vectors", vectors_);
  record->get("first_gradient", first_gradient_);
  if (record->arrays.contains("second_axis")) return true;
  // Earlier releases held the voxels in the order of the output.
  const auto axis = static_cast<int>(second_axis_);
  for (int64_t part = 0; part < volumes_; ++part)
    make_second_axis(with_second_axis(size_, axis), axis, vectors_.subspan(part * volume().size(), volume().size()));
  return true;
}

void SolverState::save(Store& store) const {
  Record record = record_of(progress);
  record.put("second_axis", second_axis_);
  record.put("vectors", vectors_);
  if (!first_gradient_.empty()) record.put("first_gradient", first_gradient_);
  store.save(state_record, record);
}

int64_t SolverState::iterations_in(const Store& store) {
  const std::optional<Record> record = store.load(state_record);
  return record ? progress_in(*record).iterations : 0;
}

}  // namespace twinvox::ct
