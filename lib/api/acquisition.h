#pragma once

#include "api/eddy_result.h"
#include "dwi/acquisition/tables.h"
#include "options/dwi_options.h"

namespace twinvox::v1 {

struct Acquisition::Values {
  Image image;
  PhaseDirection direction;
  double readout = 0;
  std::vector<double> b_values, slice_times;
  std::vector<Vec3> vectors;
  int slice_axis = 2;
};

/// Volumes of the caller's images that lie on one grid, as one series.
class JoinedVolumes final : public SeriesSource {
 public:
  struct Volume {
    const Source* image;
    int64_t number;
  };

  /// There must be a volume.
  JoinedVolumes(const std::string& name, std::vector<Volume> volumes);
  /// All of one image.
  explicit JoinedVolumes(const Source& image);

  const std::vector<Volume>& parts() const { return parts_; }
  void read(std::span<float> samples) const override;

 private:
  std::vector<Volume> parts_;
};

/// The image of an option; null if it is not given.
std::shared_ptr<const SeriesSource> one_volume(Call& call, const Path& option);

FieldMap field_map_of(Call& call, FieldMap::Image image, const cli::FieldMapOptions& options);

/// Empty without b-values. There may be no vectors.
std::vector<twinvox::Encoding> scans_of(const SeriesSource& image, std::span<const double> b_values,
                                        std::span<const Vec3> vectors, Findings& findings);

/// The image of each is a JoinedVolumes.
std::vector<AcquiredSeries> open_series(Call& call, std::span<const Acquisition> series, Findings& findings);

/// Joins the volumes that `is_wanted`, and lists their encodings in `scans`. The series must share their grid.
const JoinedVolumes& join_series(Call& call, const std::vector<AcquiredSeries>& series,
                                 const std::function<bool(const twinvox::Encoding&)>& is_wanted,
                                 std::vector<twinvox::Encoding>& scans);

}  // namespace twinvox::v1
