#pragma once

#include "backend/buffer.h"
#include "ct/iterative/solvers.h"

namespace twinvox::ct {

/// A problem's vectors on a backend.
class BufferedSolver : public Solver {
 public:
  BufferedSolver(const SolverProblem& problem, Backend& backend, std::unique_ptr<ResidentProjector> projector)
      : problem_(problem), loops_(backend.loops("iterate")), projector_(std::move(projector)) {}

  double sampled_misfit() override;
  void save(int64_t count) override { state_.download(problem_.state.first(count)); }

 protected:
  PenaltyBound penalty_bound(float* diffusivity) const {
    const auto& size = problem_.scan.frame.size;
    return {{size[0], size[1], size[2]}, problem_.penalties.tikhonov, penalty_weights_, diffusivity};
  }
  const float* input(std::span<const float> values) {
    return inputs_.emplace_back(Buffer<const float>::mirror(loops_, values)).data();
  }
  Buffer<float> mirror_state() {
    if (loops_.is_on_host()) return Buffer<float>::mirror(loops_, problem_.state);
    Buffer<float> state(loops_, std::ssize(problem_.state));
    state.upload(problem_.state.first(std::min(problem_.nonzero_floats, std::ssize(problem_.state))));
    return state;
  }

  SolverProblem problem_;
  Loops& loops_;
  std::unique_ptr<ResidentProjector> projector_;
  int64_t voxels_ = problem_.voxels(), pixels_ = problem_.pixels();
  Range all_views_{0, problem_.scan.stack[2]};

  std::vector<Buffer<const float>> inputs_;
  const float* measured_ = input(problem_.measured);
  const float* mask_ = input(problem_.mask);
  const float* penalty_weights_ = input(problem_.penalty_weights);
  PixelWeights weights_{input(problem_.column_weights), input(problem_.pixel_weights), problem_.scan.stack[0],
                        problem_.view_pixels()};
  Buffer<float> state_ = mirror_state();
  float* volume_ = state_.data();
  Buffer<float> scratch_ = loops_.is_on_host() && !problem_.scratch.empty()
                               ? Buffer<float>::mirror(loops_, problem_.scratch)
                               : Buffer<float>(loops_, problem_.scratch_size());
};

}  // namespace twinvox::ct
