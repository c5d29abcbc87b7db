#pragma once

#include "registration/resample/warp.h"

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
  bool may_round_labels = false;  ///< Whether nearest neighbours are taken of a wider type than float.

  /// Throws an InputError if the output would be too large.
  void set_grid(const Grid& grid) const;
  /// The least that one volume takes on the CPU.
  int64_t host_bytes(const Warp& warp) const;

  /// A volume, ready for write(). The caller may have read its `values` already. `padding` becomes the fill.
  Samples load(int64_t volume, Samples values, std::optional<float> padding, Monitor& monitor) const;
  /// Calls `written` with the planes of each slab.
  void write(int64_t volume, const Samples& loaded, const Warp& warp, Range planes, const Context& context,
             const std::function<void(Range)>& written) const;
};

/// Tries a warp on some voxels of a grid. Throws an InputError if none leads into `input`, and warns of those that show
/// it but pass outside a field, or where a field has no inverse.
void check_warp(const Warp& warp, const Grid& grid, const Grid& input, const std::string& name, Monitor& monitor);

/// Puts a series on another grid. The units are the output's planes, through all volumes.
class Resample final : public Operation {
 public:
  /// There is one transform for all volumes, or one for each.
  Resample(const ResampledSeries& series, const Grid& grid, std::vector<Warp> warps, Findings& findings);

  void prepare(const Context& context) override;
  void compute(Range units, const Context& context) override;

 private:
  ResampledSeries series_;
  std::vector<Warp> warps_;
};

}  // namespace twinvox::registration
