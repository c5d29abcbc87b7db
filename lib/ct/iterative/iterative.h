#pragma once

#include "core/page_buffer.h"
#include "ct/fdk/redundancy.h"
#include "ct/iterative/solved_volume.h"
#include "ct/iterative/solvers.h"
#include "ct/preprocess/scan.h"
#include "ct/projector/projector_inputs.h"

namespace twinvox::ct {

struct IterativeSettings {
  Grid volume;
  std::optional<PatientPosition> position;  ///< With one, the volume is given and written in the patient's frame.
  bool solves_overhang = true;              ///< Whether to solve for what the rays cross around the volume too.
  int64_t iterations = 5;
  bool displaced_weights = true;

  std::optional<SartOptions> sart;      ///< Without it, conjugate gradients.
  std::optional<double> least_divisor;  ///< For SART; by default 1e-5 of a voxel.
  int64_t momentum_subsets = 1;         ///< For SART; see Momentum.
  double sart_variation = 0;  ///< For SART: the weight with which the variation is reduced after each iteration.
  Penalties penalties;        ///< Its Laplacian's differences are per unit of length, not per voxel.
};

/// Each may be null. An image with a value for each pixel needs a Scan whose rows are as they are stored.
struct IterativeImages {
  const Source* start = nullptr;                                                       ///< Its grid is the volume's.
  const Source *pixel_weights = nullptr, *penalty_weights = nullptr, *mask = nullptr;  ///< For conjugate gradients.
};

/// SART or conjugate gradients (solvers.h). The units are iterations. The stored state counts its own, so one that is
/// ahead of the checkpoint does no harm.
class Iterative final : public Operation {
 public:
  /// `snapshots` take the volume after so many iterations.
  Iterative(Scan& scan, const IterativeSettings& settings, ProjectorInputs rays, const IterativeImages& images,
            Sink& volume, std::map<int64_t, Sink*> snapshots, Findings& findings);

  void prepare(const Context& context) override;
  void compute(Range units, const Context& context) override;
  bool resume(const RangeSet& finished, const Store& store) override;
  Box written_by(Range units, const Sink& sink) const override;

 private:
  class State;

  const Grid& grid() const { return volume_.grid(); }
  bool has_momentum() const { return settings_.momentum_subsets > 1; }
  bool has_pixel_weights() const { return images_.pixel_weights || (redundancy_ && redundancy_->varies_by_row()); }
  bool is_linear() const { return !settings_.sart && needs_linear_solver(settings_.penalties, rays_.choice(), grid()); }

  void set_least_divisors(SartOptions& sart);
  void check_images() const;
  void choose_redundancy();
  /// Every process finds the same one.
  const SolvedVolume& solved_volume(const Context& context);
  void require_memory(const SolverProblem& problem, const Limits& limits) const;
  void read_with_margins(const Source& image, std::span<float> voxels) const;
  /// Points the problem at its inputs, which `held` then owns.
  void read_inputs(const Store& store, std::vector<std::vector<float>>& held, SolverProblem& problem);
  void iterate(const SolverProblem& problem, const Projector& projector, State& state, Range units,
               const Context& context);
  std::unique_ptr<Solver> start_solver(const SolverProblem& problem, const Projector& projector, const State& state,
                                       const Context& context);

  Scan& scan_;
  IterativeSettings settings_;
  ProjectorInputs rays_;
  IterativeImages images_;
  Sink& volume_;
  std::map<int64_t, Sink*> snapshots_;
  Findings& findings_;
  Mat3 to_gantry_;
  std::unique_ptr<Backend> host_ = host_backend();
  std::optional<Redundancy> redundancy_;
  std::optional<ObjectExtent> extent_;
  std::optional<SolvedVolume> solved_;
  bool has_shrunk_ = false;
};

}  // namespace twinvox::ct
