#pragma once

#include <span>
#include <string>
#include <vector>

#include "dwi/acquisition/pose.h"
#include "numerics/conversions.h"

// The diffusion operations work in FSL's frame: the first axis is reversed if the image's own axes are right-handed.
// Gradients, phase encoding and movements are all given in that frame.

namespace twinvox {

/// The axes of that frame, for an image whose own are the columns of `direction`.
Mat3 fsl_axes(const Mat3& direction);

/// From positions in that frame, in mm from the centre, to the scanner's.
inline Pose to_scanner(const Grid& stored) { return {fsl_axes(stored.direction), grid_centre(stored)}; }

/// The size and the spacing alone.
inline CentredGrid centred(const Grid& grid) { return {as_int3(grid.size), narrowed(grid.spacing)}; }

/// Throws an InputError if a volume is too large for the diffusion operations.
void check_volume_size(const Grid& grid, const std::string& name);

void reverse_rows(std::span<float> samples, const CentredGrid& grid);

/// What a Source is to the other operations: one or more volumes, in a file or an array. These are read whole, so a
/// compressed file is decoded once, straight into memory.
class SeriesSource {
 public:
  /// Unless it `is_placed`, only the size and the spacing of the grid mean anything.
  SeriesSource(std::string name, const Grid& stored_grid, int64_t volumes, bool is_placed)
      : name_(std::move(name)), stored_grid_(stored_grid), volumes_(volumes), is_placed_(is_placed) {}
  virtual ~SeriesSource() = default;

  const std::string& name() const { return name_; }
  const CentredGrid& grid() const { return grid_; }
  int64_t volumes() const { return volumes_; }
  int64_t samples() const { return volumes_ * grid_.voxels(); }

  const Grid& stored_grid() const { return stored_grid_; }
  /// Whether the stored first axis runs against that of FSL's frame.
  bool is_reversed() const { return is_placed_ && determinant(stored_grid_.direction) > 0; }

  bool has_grid_of(const SeriesSource& other) const;
  /// Throws an InputError that shows both grids unless they are the same.
  void require_grid_of(const SeriesSource& other, const std::string& remedy = "Resample it to that grid") const;
  /// By the headers, from each position of this image's grid to the same place in the other's. Throws an InputError
  /// if the grids differ and a header does not say where its image lies.
  Pose pose_to(const SeriesSource& other) const;

  /// Every volume, as it is stored. All values are finite.
  virtual void read(std::span<float> samples) const = 0;
  /// The same, if they lie in memory and in FSL's frame already.
  virtual std::span<const float> in_memory() const { return {}; }
  /// Turns whole volumes from the stored order to FSL's frame.
  void reorient(std::span<float> samples) const;
  /// Every volume in FSL's frame of an image on the same grid, which may be this one.
  std::vector<float> read_like(const SeriesSource& other) const;

 protected:
  /// For read(). Throws an InputError for a value that is not finite, or too large.
  void check_values(std::span<const float> samples) const;

 private:
  std::string name_;
  Grid stored_grid_;
  CentredGrid grid_ = centred(stored_grid_);
  int64_t volumes_;
  bool is_placed_;
};

/// Finite samples in FSL's frame, which must outlive this.
class ArraySeries final : public SeriesSource {
 public:
  ArraySeries(std::string name, const Grid& grid, std::span<const float> samples)
      : SeriesSource(std::move(name), grid, std::ssize(samples) / grid.samples(), false), samples_(samples) {}

  void read(std::span<float> samples) const override { std::ranges::copy(samples_, samples.begin()); }
  std::span<const float> in_memory() const override { return samples_; }

 private:
  std::span<const float> samples_;
};

}  // namespace twinvox
