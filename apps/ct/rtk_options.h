#pragma once

#include "apps/cli/command.h"
#include "apps/ct/output_options.h"
#include "ct/phantom/phantom.h"
#include "io/scanner/stored_views.h"
#include "options/reconstruction_options.h"
#include "options/scan_options.h"

namespace twinvox::cli {

Option geometry_option(Path& geometry);
Option parallel_option(bool& is_parallel);
Option config_option();
Option hardware_option(CommonOptions& common);
Option seed_option(ct::Noise& noise);
Option poisson_option(ct::Noise& noise);

ct::Scan& open_scan(const ProjectionsRequest& request, Job& job, ct::Scan::Rows rows = ct::Scan::Rows::across_axis);

class GridOptions {
 public:
  OptionGroup group(const char* title);
  Grid grid() const;
  /// The same, and an image that it is taken from becomes an input of the job.
  Grid grid(Job& job) const;
  /// The same for projections, of which a table of vectors leaves only the size open.
  Grid detector(const ct::Geometry& geometry, const Arguments& arguments, Job& job) const;

  bool has_size(const Arguments& arguments) const { return arguments.has(&size_); }
  bool has_spacing(const Arguments& arguments) const { return arguments.has(&spacing_); }
  bool has_chosen_axes() const { return like_ || direction_; }
  bool is_placed() const { return like_ || !origin_.empty() || direction_; }

 private:
  std::vector<int64_t> size_{256};
  std::vector<double> spacing_{1}, origin_;
  std::optional<Mat3> direction_;
  std::optional<Path> like_;
};

/// The grid of a reconstruction, and what every method does before and after it.
class VolumeOptions {
 public:
  explicit VolumeOptions(ct::VolumeSettings& settings) : settings_(settings) {}

  OptionGroup group();
  /// `traits` are added to each.
  std::vector<Option> corrections(unsigned traits = 0) { return volume_corrections(settings_, fits_, traits); }
  std::optional<ct::VolumeFit> fit(const Arguments& arguments) const;
  Grid grid(Job& job) const { return grid_.grid(job); }
  bool has_chosen_axes() const { return grid_.has_chosen_axes(); }

 private:
  ct::VolumeSettings& settings_;
  GridOptions grid_;
  bool fits_ = false;
};

inline constexpr const char* detector_title = "Detector (the third size is the number of views)";

}  // namespace twinvox::cli
