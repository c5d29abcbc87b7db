#pragma once

#include "ct/fdk/reconstruct.h"
#include "ct/geometry/field_of_view.h"
#include "ct/preprocess/scan.h"

namespace twinvox::ct {

/// A volume that just holds the field of view, with at most one of these set.
struct VolumeFit {
  std::optional<Size3> size;
  std::optional<Vec3> spacing;
};

/// One of `count` slabs of a volume, from 1. Number 0 stands for joining them, and a count of 0 for no slabs at all.
struct SlabChoice {
  int64_t number = 0, count = 0;
};

struct FdkSettings {
  Grid volume;
  FdkOptions options;
  PlanWishes wishes;
  SlabChoice slabs;
  std::optional<PatientPosition> position;  ///< With one, the volume is given and written in the patient's frame.
  bool calibrate = false;
  std::optional<VolumeFit> fit;  ///< Replaces `volume`.
  bool mask = false;             ///< Voxels outside the field of view become air.
  std::optional<double> water;   ///< Its attenuation, for a result in Hounsfield units.
};

/// Filtered backprojection (Feldkamp, Davis and Kress 1984) of the whole volume, or of one slab as an image of its own.
/// The units are slices.
class Fdk : public Operation {
 public:
  Fdk(Scan& scan, const FdkSettings& settings, Sink& volume, Findings& findings);

  void prepare(const Context& context) override;
  void compute(Range units, const Context& context) override;
  bool resume(const RangeSet& finished, const Store& store) override;
  Box written_by(Range units, const Sink& sink) const override;

  const FdkProblem& problem() const { return *problem_; }
  /// The output's grid in the gantry's frame.
  Grid gantry_grid() const { return rotated(volume_.grid(), to_gantry_); }

 protected:
  Range slices_of(int64_t slab) const;
  Grid grid_of(Range slices) const;
  /// Takes the geometry that prepare() found. Returns what that geometry gives to say.
  Findings adopt_calibration(const Store& store);

  FdkSettings settings_;
  Sink& volume_;

 private:
  SeenRegion seen_region(const Geometry& geometry) const;
  void set_geometry(const Geometry& geometry, const FdkOptions& options, Findings& findings);
  void set_provisional_geometry();
  std::vector<float> masked_and_scaled(const Box& box, int64_t offset, std::span<const float> voxels) const;

  Scan& scan_;
  Findings& findings_;
  Mat3 to_gantry_;
  std::optional<FdkProblem> problem_;
  Range slices_;
  std::optional<SeenRegion> mask_;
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
