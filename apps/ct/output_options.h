#pragma once

#include "apps/cli/command.h"
#include "ct/geometry/placed_volume.h"
#include "report/preview.h"

namespace twinvox::cli {

class OutputOptions {
 public:
  OptionGroup group();
  /// The same, and what only a reconstruction takes.
  OptionGroup volume_group();
  /// With its preview. `relative_l2` is how far the backends may differ.
  FileSink& open(Job& job, double relative_l2) const { return open(job, relative_l2, {}); }
  /// The same for a reconstruction of a scan.
  FileSink& open_volume(Job& job, double relative_l2, const ct::VolumeSettings& settings, const ct::Scan& scan) const;

  const Path& path() const { return path_; }
  bool is_a_file_a_slice() const { return SlicePattern::in(path_).has_value(); }
  /// Whether the range of an integer type is left to be found.
  bool finds_range(const ct::VolumeSettings& settings) const;
  std::optional<Window> window() const;

 private:
  bool is_dicom() const;
  PixelType type() const { return type_.value_or(is_dicom() ? PixelType::int16 : PixelType::float32); }
  OutputForm form_of_values(const ct::VolumeSettings& settings) const;
  std::shared_ptr<const DicomOutput> dicom_output(Job& job, const ct::VolumeSettings& settings,
                                                  const ct::Scan& scan) const;
  FileSink& open(Job& job, double relative_l2, const OutputForm& form) const;

  Path path_;
  std::optional<Path> preview_, like_dicom_;
  std::optional<PixelType> type_;
  std::vector<double> window_, range_;
};

}  // namespace twinvox::cli
