#pragma once

#include "io/image/image_writer.h"
#include "report/preview.h"
#include "run/job.h"

namespace twinvox {

struct ImageOutput {
  Path path;
  std::optional<Preview> preview;
  Path like;  ///< The image that the grid was taken from, if any.
};

/// A job whose units are independent parts of one image, which go straight into the staged file.
class ImageJob : public Job {
 public:
  const JobOutline& outline() const final { return outline_; }
  bool can_resume(const Workspace& workspace, const RangeSet& finished) const override;
  /// For units that are the image's planes.
  std::uint32_t checksum(const Workspace& workspace, Range units) const override;
  void prepare(const Workspace& workspace, const Limits& limits, Monitor& monitor) final;
  void finish(const Workspace& workspace, Monitor& monitor) final;

 protected:
  /// `relative_l2` is how far the backends may differ.
  void declare_output(const ImageOutput& output, const Grid& grid, double relative_l2);
  /// Another image on the same grid, which the job writes whole.
  void declare_further_output(const Path& path);
  const Grid& grid() const { return grid_; }
  /// For a job that learns its grid from the pixels. The units must stay as they are.
  void replace_grid(const Grid& grid) { grid_ = grid; }
  /// The grid that an interrupted run had.
  virtual Grid grid_in(const Workspace& /*workspace*/) const { return grid_; }
  ImageWriter writer(const Workspace& workspace) const { return {workspace.staged(output_.path), grid_}; }

  /// Of some planes across an axis of the output, or of a further one.
  std::uint32_t checksum_of_planes(const Workspace& workspace, Range planes, int axis, const Path& further = {},
                                   std::uint32_t so_far = 0) const;

  virtual void check_inputs(const Workspace& /*workspace*/, Monitor& /*monitor*/) {}
  /// Once they are checked: for what is learnt from all of the input before any unit is computed.
  virtual void study_inputs(const Workspace& /*workspace*/, Monitor& /*monitor*/) {}
  /// For outputs that are made from the whole image.
  virtual void describe(const SampleReader& /*read*/, const Workspace& /*workspace*/) {}

  /// For jobs whose units are the image's planes: has `fill` compute as many at a time as fit, and writes them.
  void compute_planes(Backend& backend, Range planes, const Workspace& workspace, const Limits& limits,
                      Monitor& monitor, const std::function<void(Range planes, std::span<float> samples)>& fill) const;

  JobOutline outline_;

 private:
  void declare_image(const Path& path);

  ImageOutput output_;
  std::vector<Path> further_;
  Grid grid_;
};

}  // namespace twinvox
