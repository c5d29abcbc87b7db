#pragma once

#include <twinvox/dwi.h>

#include "api/call.h"
#include "dwi/acquisition/series.h"
#include "dwi/pipeline/final_series.h"
#include "io/fsl/eddy_files.h"

namespace twinvox::v1 {

struct EddyResult::Values {
  Report report;
  std::vector<std::array<double, 6>> movements;
  std::vector<std::array<double, 3>> gradients;
  std::vector<double> b_values;
  std::vector<Outlier> outliers;
  Image corrected, mask, field, contrast_maps, residuals;
  std::map<std::string, Image> maps;
};

void note_dependence(Call& call, std::span<const twinvox::Encoding> scans);

/// Makes an image that holds its own samples, and is stored as the grid says. `fill` hands volumes in FSL's frame to a
/// sink.
Image image_on(const twinvox::Grid& grid, int64_t volumes, const std::function<void(const VolumeSink&)>& fill);
Image image_on(const twinvox::Grid& grid, std::vector<float> samples);
inline Image image_like(const SeriesSource& series, std::vector<float> samples) {
  return image_on(series.stored_grid(), std::move(samples));
}

void take_tables(const Estimation& estimation, const Estimate& estimate, Hidden::ValuesOf<EddyResult>& result);
/// The series itself, its gradients, its mask, and the maps.
void take_final_series(const DwiResults& found, FinalSeries& series, Hidden::ValuesOf<EddyResult>& result);
/// All the others.
void take_images(const EddyOutputs& wanted, const SeriesSource& series, Estimation& estimation,
                 const Estimate& estimate, Hidden::ValuesOf<EddyResult>& result);

}  // namespace twinvox::v1
