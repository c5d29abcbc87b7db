#pragma once

#include "ct/fdk/redundancy.h"
#include "ct/geometry/placed_volume.h"
#include "ct/iterative/noise_model.h"
#include "ct/iterative/solved_volume.h"
#include "ct/iterative/solver_state.h"
#include "ct/iterative/vector_memory.h"
#include "ct/projector/projector_inputs.h"

namespace twinvox::ct {

struct IterativeSettings : VolumeSettings {
  bool solves_overhang = true;  ///< Whether to solve for what the rays cross around the volume too.
  int64_t iterations = 5;       ///< MBIR stops sooner if it has converged.
  bool displaced_weights = true;

  std::optional<SartOptions> sart;      ///< Without it or `mbir`, conjugate gradients.
  std::optional<double> least_divisor;  ///< For SART; by default 1e-5 of a voxel.
  std::optional<MbirOptions> mbir;      ///< Its noise and its subsets are found from the scan.
  Penalties penalties;                  ///< Its Laplacian's differences are per unit of length, not per voxel.
};

/// Each may be null. An image with a value for each pixel needs a Scan whose rows are as they are stored.
struct IterativeImages {
  const Source* start = nullptr;                             ///< It has the volume's grid.
  const Source* pixel_weights = nullptr;                     ///< Not for SART.
  const Source *penalty_weights = nullptr, *mask = nullptr;  ///< For conjugate gradients.
};

/// SART, conjugate gradients or MBIR (solvers.h). The units are iterations. The stored state counts its own, so one
/// that is ahead of the checkpoint does no harm.
class Iterative final : public Operation {
 public:
  /// `snapshots` take the volume after so many iterations.
  Iterative(Scan& scan, const IterativeSettings& settings, ProjectorInputs rays, const IterativeImages& images,
            Sink& volume, std::map<int64_t, Sink*> snapshots, Findings& findings);

  void prepare(const Context& context) override;
  void compute(Range units, const Context& context) override;
  void finish(const Context& context) override;
  bool resume(const RangeSet& finished, const Store& store) override;
  Box written_by(Range units, const Sink& sink) const override;

 private:
  const Grid& grid() const { return placed_.grid(); }
  const Geometry& geometry() const { return placed_.geometry(); }
  bool has_pixel_weights() const {
    return settings_.mbir || images_.pixel_weights || (redundancy_ && redundancy_->varies_by_row());
  }

  /// What depends on the geometry and the grid, which calibration may change.
  void settle_geometry(Findings& findings);
  void adopt_calibration(const Store& store);
  std::optional<SartOptions> sart_options() const;
  void check_images(Findings& findings) const;
  void choose_redundancy(Findings& findings);
  /// Finds the solved volume and the noise. Every process finds the same.
  void examine_views(const Context& context);
  VectorMemory memory_for(const SolverProblem& problem, const Context& context) const;
  /// Of a line integral, if an edge of the object is misplaced by a voxel.
  double edge_error() const;
  void fit_rays_to_voxels(int64_t view, std::span<float> pixels, std::span<float> weights) const;
  /// Points the problem at its inputs, which `memory` holds. `order` lists the views as the solver takes them.
  void read_inputs(const Store& store, std::span<const int64_t> order, VectorMemory& memory, SolverProblem& problem);
  void set_start(std::span<float> volume, const Context& context);
  void write(std::span<const float> voxels, const Sink& sink) const;
  void iterate(const SolverProblem& problem, const Projector& projector, SolverState& state, Range units,
               const Context& context);
  std::unique_ptr<Solver> start_solver(const SolverProblem& problem, const Projector& projector,
                                       const Context& context);

  Scan& scan_;
  IterativeSettings settings_;
  ProjectorInputs rays_;
  IterativeImages images_;
  Sink& volume_;
  std::map<int64_t, Sink*> snapshots_;
  Findings& findings_;
  PlacedVolume placed_;
  std::unique_ptr<Backend> host_ = host_backend();
  std::optional<Redundancy> redundancy_;
  std::optional<ObjectExtent> extent_;
  std::optional<SolvedVolume> solved_;
  NoiseModel noise_;
  bool has_shrunk_ = false;
};

}  // namespace twinvox::ct
