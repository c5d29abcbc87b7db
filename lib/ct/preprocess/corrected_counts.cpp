#include "ct/preprocess/corrected_counts.h"

#include "ct/preprocess/gaps.h"
#include "simd/row_correction.h"

namespace twinvox::ct {

void CorrectedCounts::read_divided(int64_t view, Range rows, std::span<float> pixels) const {
  stored_.read(view, rows, pixels);
  if (flat_field_ == nullptr) return;
  const int64_t width = grid().size[0], first = rows.begin * width;
  const Exposure& exposure = flat_field_->exposures[view];
  cpu::divide_by_flats(exposure, &flat_field_->dark[first], &flat_field_->beams[exposure.flats[0]][first],
                       &flat_field_->beams[exposure.flats[1]][first], pixels);
  bridge_gaps(pixels, width,
              1);  // A row with nothing to fill it from counts as air, as one behind a collimator should.
}

void CorrectedCounts::read(int64_t view, Range rows, std::span<float> pixels) const {
  if (zinger_excess_ == 0) return read_divided(view, rows, pixels);
  const int64_t width = grid().size[0];
  const Range behind = rows_behind(rows);
  std::vector<float> spotted(behind.size() * width);
  read_divided(view, behind, spotted);
  const auto line = [&](int64_t row) {
    return &spotted[(std::clamp(row, behind.begin, behind.end - 1) - behind.begin) * width];
  };
  for (int64_t row = rows.begin; row < rows.end; ++row) {
    cpu::remove_zingers(line(row - 1), line(row), line(row + 1), zinger_excess_,
                        pixels.subspan((row - rows.begin) * width, width));
  }
}

int64_t CorrectedCounts::scratch_bytes(int64_t rows) const {
  return (zinger_excess_ > 0 ? 4 * (rows + 2) * grid().size[0] : 0) + stored_.scratch_bytes(rows + 2);
}

}  // namespace twinvox::ct
