#pragma once

#include "ct/iterative/solvers.h"
#include "operation/store.h"

namespace twinvox::ct {

/// It refers to `progress`.
Record record_of(const SolverProgress& progress);
SolverProgress progress_in(const Record& record);

/// All that one iteration hands to the next, and its record in a Store.
class SolverState {
 public:
  /// It refers to the problem's vectors. The voxels are held with `second_axis` in the second place
  /// (ct/geometry/voxel_order.h).
  SolverState(const SolverProblem& problem, int second_axis);

  std::span<float> volume() const { return vectors_.first(size_[0] * size_[1] * size_[2]); }
  int64_t bytes() const { return 4 * (std::ssize(vectors_) + std::ssize(first_gradient_)); }

  /// False, leaving zeros, unless the store holds a state of this size.
  bool load(const Store& store);
  void save(Store& store) const;
  /// Zero if it holds none.
  static int64_t iterations_in(const Store& store);

  SolverProgress progress;

 private:
  Size3 size_;
  int64_t volumes_, second_axis_;
  std::span<float> vectors_, first_gradient_;
};

}  // namespace twinvox::ct
