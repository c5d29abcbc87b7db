#pragma once

#include "ct/fdk/reconstruct.h"
#include "ct/geometry/placed_volume.h"

namespace twinvox::ct {

/// One of `count` slabs of a volume, from 1. Number 0 stands for joining them, and a count of 0 for no slabs at all.
struct SlabChoice {
  int64_t number = 0, count = 0;
};

struct FdkSettings : VolumeSettings {
  FdkOptions options;
  bool wants_value_sample = false;  ///< The output would like to know its values before they are computed.
  PlanWishes wishes;
  SlabChoice slabs;
  std::optional<Range> slices;  ///< Only these, in place of a slab.
};

/// Filtered backprojection (see FdkProblem) of the whole volume, or of some slices as an image of its own.
/// The units are slices.
class Fdk : public Operation {
 public:
  Fdk(Scan& scan, const FdkSettings& settings, Sink& volume, Findings& findings);

  void prepare(const Context& context) override;
  void compute(Range units, const Context& context) override;
  bool resume(const RangeSet& finished, const Store& store) override;
  Box written_by(Range units, const Sink& sink) const override;

  /// Whether that is wanted, and cheaper than a second pass over the volume.
  bool samples_values() const { return samples_values_; }
  /// After prepare(): values like those that the output will hold.
  std::vector<float> sample_values(const Context& context);

  const FdkProblem& problem() const { return *problem_; }
  /// The output's grid in the gantry's frame.
  Grid gantry_grid() const { return placed_.in_gantry(volume_.grid()); }

 protected:
  Range slices_of(int64_t slab) const;
  Grid grid_of(Range slices) const;
  /// Takes the geometry that prepare() found.
  void adopt_calibration(const Store& store);

  FdkSettings settings_;
  Sink& volume_;

 private:
  void set_problem(Findings& findings);

  Scan& scan_;
  Findings& findings_;
  PlacedVolume placed_;
  std::optional<FdkProblem> problem_;
  Range slices_;
  bool samples_values_ = false;
};

/// Makes the volume from its slabs, which are the units. It stands for the reconstruction, and has the same inputs.
class JoinSlabs final : public Fdk {
 public:
  /// Opens a slab, counted from 1. Throws an InputError unless it has this grid.
  using OpenSlab = std::function<std::unique_ptr<Source>(int64_t number, const Grid&)>;

  /// The scan is read and calibrated again only if the grid depends on that, or the caller `wants_geometry`.
  JoinSlabs(Scan& scan, const FdkSettings& settings, OpenSlab open_slab, bool wants_geometry, Sink& volume,
            Findings& findings);

  void prepare(const Context& context) override;
  void compute(Range units, const Context& context) override;
  Box written_by(Range units, const Sink& sink) const override;

 private:
  OpenSlab open_slab_;
};

}  // namespace twinvox::ct
