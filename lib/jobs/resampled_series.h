#pragma once

#include "io/image/image_writer.h"
#include "io/image/volume_series.h"
#include "jobs/registration_jobs.h"

namespace twinvox {

/// Writes the volumes of a series on another grid. It is float32, but for the nearest neighbours of integers.
class ResampledSeries {
 public:
  /// Adds its files to the outline. `relative_l2` is how far the backends may differ.
  ResampledSeries(ResampledOutput output, const VolumeSeries& series, const Grid& grid, double relative_l2,
                  JobOutline& outline);

  ImageWriter writer(const Workspace& workspace) const { return {workspace.staged(output_.path), grid_, storage_}; }
  /// The least that one volume takes on the CPU.
  int64_t host_bytes() const;

  /// A volume, ready for write(). The caller may have read its `values` already. `padding` becomes the fill.
  registration::Samples load(int64_t volume, registration::Samples values, std::optional<float> padding,
                             Monitor& monitor) const;
  /// Calls `written` with the planes of each slab.
  void write(int64_t volume, const registration::Samples& loaded, const Affine& transform, Range planes,
             Backend& backend, const Workspace& workspace, Limits limits, Monitor& monitor,
             const std::function<void(Range)>& written) const;

 private:
  /// Labels travel as the 32 bits of an integer in the place of a float, which could not hold them all.
  bool has_labels() const { return storage_.type != PixelType::float32; }
  registration::Samples load_labels(int64_t volume, std::optional<float> padding) const;
  registration::ResampleSource source_of(std::span<const float> samples) const;

  ResampledOutput output_;
  const VolumeSeries& series_;
  Grid grid_;
  Storage storage_;
};

}  // namespace twinvox
