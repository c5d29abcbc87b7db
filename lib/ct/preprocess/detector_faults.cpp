#include "ct/preprocess/detector_faults.h"

#include <numeric>

#include "core/parallel.h"
#include "ct/preprocess/gaps.h"
#include "ct/preprocess/stripes.h"
#include "simd/row_correction.h"

namespace twinvox::ct {
namespace {

int64_t sectors_for(const FaultSearch& search, int64_t views) {
  return std::min<int64_t>(search.partial_rings ? 27 : 9, views);
}

/// Sums over the views, for each pixel of a band.
struct BandHistory {
  BandHistory(const Source& views, Range rows, int64_t sectors) : sums(sectors) {
    const int64_t count = views.grid().size[2];
    std::vector<float> pixels(rows.size() * views.grid().size[0]);
    squares.resize(pixels.size());
    for (int64_t sector = 0; sector < sectors; ++sector) {
      const Range part{sector * count / sectors, (sector + 1) * count / sectors};
      views_in.push_back(static_cast<double>(part.size()));
      sums[sector].resize(pixels.size());
      for (int64_t view = part.begin; view < part.end; ++view) {
        views.read(view, rows, pixels);
        cpu::add_sums_and_squares(pixels, sums[sector].data(), squares.data());
      }
    }
  }

  std::vector<std::vector<double>> sums;  ///< Of each sector.
  std::vector<double> views_in, squares;
};

/// The row's pixels start at `first` in the history.
void mark_bad_pixels(const BandHistory& history, int64_t first, double views, std::span<float> faults) {
  std::vector<float> mean(faults.size()), spread(faults.size());
  for (size_t x = 0; x < faults.size(); ++x) {
    double sum = 0;
    for (const std::vector<double>& sector : history.sums) sum += sector[first + x];
    mean[x] = static_cast<float>(sum / views);
    spread[x] = static_cast<float>(std::sqrt(std::max(0.0, (history.squares[first + x] - sum * sum / views) / views)));
  }
  const std::vector<float> level = running_median(mean, 2), usual_spread = running_median(spread, 2);
  // A stuck pixel varies by a small share of its neighbours' spread, unless that is only rounding, as behind a centred
  // cylinder. A dead or hot one is off by an amount of line integral, plus that share of their level.
  constexpr float stuck_share = 0.02F, rounding = 1e-5F, most_error = 0.2F;
  for (size_t x = 0; x < faults.size(); ++x) {
    const bool is_stuck = spread[x] < stuck_share * usual_spread[x] && usual_spread[x] > rounding * std::abs(level[x]);
    if (is_stuck || std::abs(mean[x] - level[x]) > most_error + most_error * std::abs(level[x])) faults[x] = NAN;
  }
}

/// The stripes of each of `count` equal runs of sectors, once the row has lost the faults that are `known`.
std::vector<std::vector<float>> stripes_of_sectors(const BandHistory& history, int64_t first, int64_t count,
                                                   std::span<const float> known, int64_t widest) {
  const int64_t sectors = std::ssize(history.sums);
  std::vector<std::vector<float>> stripes;
  for (int64_t run = 0; run < count; ++run) {
    const Range some{run * sectors / count, (run + 1) * sectors / count};
    const double share = 1 / std::reduce(history.views_in.begin() + some.begin, history.views_in.begin() + some.end);
    std::vector<float> line(known.size());
    for (int64_t sector = some.begin; sector < some.end; ++sector)
      for (size_t x = 0; x < line.size(); ++x) line[x] += static_cast<float>(share * history.sums[sector][first + x]);
    std::ranges::transform(line, known, line.begin(), std::minus());
    bridge_gaps(line, std::ssize(line), 0);
    stripes.push_back(stripes_in(line, widest));
  }
  return stripes;
}

/// A fault shows in every sector of the scan and the object's detail in few, so the median keeps the fault alone.
void add_rings(const BandHistory& history, int64_t first, int64_t widest, std::span<float> faults) {
  const int64_t count = std::min<int64_t>(9, std::ssize(history.sums));  // Odd, so that their median is one of them.
  std::ranges::transform(faults, median_line(stripes_of_sectors(history, first, count, faults, widest)), faults.begin(),
                         std::plus());
}

/// For each sector, from the median over a few around it. A wide detail of the object would stay in place for as long.
std::vector<std::vector<float>> partial_rings(const BandHistory& history, int64_t first, int64_t widest,
                                              std::span<const float> faults) {
  constexpr int64_t most_width = 3;
  const int64_t count = std::ssize(history.sums), voting = std::min<int64_t>(7, count);
  const auto stripes = stripes_of_sectors(history, first, count, faults, std::min(widest, most_width));
  std::vector<std::vector<float>> rings(count);
  for (int64_t sector = 0; sector < count; ++sector)
    rings[sector] =
        median_line(std::span(stripes).subspan(std::clamp<int64_t>(sector - voting / 2, 0, count - voting), voting));
  return rings;
}

}  // namespace

MendedViews::MendedViews(const Source& views, const FaultSearch& search, bool reads_whole_views)
    : views_(views),
      search_(search),
      band_rows_(reads_whole_views ? 64 : 16),
      fault_sectors_(search.partial_rings ? sectors_for(search, grid().size[2]) : 1),
      faults_(fault_sectors_ * grid().size[0] * grid().size[1]),
      bands_(divide_up(grid().size[1], band_rows_)) {}

Range MendedViews::rows_behind(Range rows) const {
  const Range bands = bands_of(rows);
  return {bands.begin * band_rows_, std::min(bands.end * band_rows_, grid().size[1])};
}

void MendedViews::search_band(int64_t band, bool waits) const {
  std::unique_lock lock(bands_[band].mutex, std::defer_lock);
  waits ? lock.lock() : static_cast<void>(lock.try_lock());
  if (!lock || bands_[band].is_searched) return;
  const auto [width, height, views] = grid().size;
  const Range rows = rows_behind({band * band_rows_, band * band_rows_ + 1});
  const BandHistory history(views_, rows, sectors_for(search_, views));
  for (int64_t row = rows.begin; row < rows.end; ++row) {
    const int64_t first = (row - rows.begin) * width;
    std::vector<float> lasting(width);
    if (search_.bad_pixels) mark_bad_pixels(history, first, static_cast<double>(views), lasting);
    if (search_.ring_width > 0) add_rings(history, first, search_.ring_width, lasting);
    const std::vector<std::vector<float>> passing = search_.partial_rings
                                                        ? partial_rings(history, first, search_.ring_width, lasting)
                                                        : std::vector(1, std::vector<float>(width));
    for (int64_t sector = 0; sector < fault_sectors_; ++sector)
      std::ranges::transform(lasting, passing[sector], faults_.data() + (sector * height + row) * width, std::plus());
  }
  bands_[band].is_searched = true;
}

void MendedViews::find_faults(Range rows) const {
  const Range bands = bands_of(rows);
  parallel_for(bands.size(), [&](int64_t band) { search_band(bands.begin + band, true); });
}

void MendedViews::read(int64_t view, Range rows, std::span<float> pixels) const {
  // The threads that want the same rows of other views share the search.
  const Range bands = bands_of(rows);
  for (const bool waits : {false, true})
    for (int64_t band = bands.begin; band < bands.end; ++band) search_band(band, waits);
  views_.read(view, rows, pixels);
  const auto [width, height, views] = grid().size;
  const float* faults = faults_.data() + (sector_of(view, views, fault_sectors_) * height + rows.begin) * width;
  std::transform(pixels.begin(), pixels.end(), faults, pixels.begin(), std::minus());
  bridge_gaps(pixels, width, 0);
}

int64_t MendedViews::scratch_bytes(int64_t rows) const {
  const int64_t history = (8 * sectors_for(search_, grid().size[2]) + 12) * band_rows_ * grid().size[0];
  return history + faults_.bytes() / thread_count() + views_.scratch_bytes(std::max(rows, band_rows_));
}

}  // namespace twinvox::ct
