#pragma once

#include <functional>

#include "backend/registration_operations.h"
#include "core/affine.h"
#include "operation/operation.h"
#include "registration/resample/samples.h"

namespace twinvox::registration {

/// Throws an InputError if an index would pass 2^29.
GridMap grid_map(const Grid& from, const Affine& transform, const Grid& to);

/// The least that resample_planes() needs besides the source itself.
Memory resampling_memory(const ResampleSource& source, const Size3& size, bool is_gpu);

/// Resamples some planes of a grid, in slabs that fit the limits, and hands each slab to `use`.
void resample_planes(const ResampleSource& source, const GridMap& map, const Size3& size, Range planes,
                     Backend& backend, const Limits& limits, Monitor& monitor,
                     const std::function<void(Range, std::span<float>)>& use);

/// The volumes of a series on their way to another grid.
struct ResampledSeries {
  const Source& input;
  Sink& output;
  Interpolation interpolation = Interpolation::linear;
  float fill = 0;             ///< For voxels outside the input.
  bool holds_labels = false;  ///< Whether the samples and the fill are any bits, which nearest neighbours only copy.

  /// Throws an InputError if the output would be too large.
  void set_grid(const Grid& grid) const;
  /// The least that one volume takes on the CPU.
  int64_t host_bytes() const;

  /// A volume, ready for write(). The caller may have read its `values` already. `padding` becomes the fill.
  Samples load(int64_t volume, Samples values, std::optional<float> padding, Monitor& monitor) const;
  /// Calls `written` with the planes of each slab.
  void write(int64_t volume, const Samples& loaded, const Affine& transform, Range planes, const Context& context,
             const std::function<void(Range)>& written) const;
};

/// Puts a series on another grid. The units are the output's planes, through all volumes.
class Resample final : public Operation {
 public:
  /// There is one transform for all volumes, or one for each.
  Resample(const ResampledSeries& series, const Grid& grid, std::vector<Affine> transforms, Findings& findings);

  void compute(Range units, const Context& context) override;

 private:
  ResampledSeries series_;
  std::vector<Affine> transforms_;
};

}  // namespace twinvox::registration
