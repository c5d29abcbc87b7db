#include "ct/preprocess/detector_faults.h"

#include "core/parallel.h"
#include "cpu/ct/row_correction.h"
#include "ct/preprocess/gaps.h"
#include "ct/preprocess/stripes.h"

namespace twinvox::ct {
namespace {

/// A fault shows in many sectors of the scan and the object's detail in few, so a median over sectors keeps the fault
/// alone. For partial rings it runs over a few neighbouring sectors.
struct Sectors {
  Sectors(const FaultSearch& search, int64_t views)
      : count(std::min<int64_t>(search.partial_rings ? 18 : 9, views)),
        voting(search.partial_rings ? std::min<int64_t>(7, count) : count) {}

  int64_t count, voting;
};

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

/// For each sector. `bad` is NaN for a pixel to leave out, and otherwise zero.
std::vector<std::vector<float>> stripes_of_sectors(const BandHistory& history, int64_t first,
                                                   std::span<const float> bad, int64_t widest) {
  std::vector<std::vector<float>> stripes;
  std::vector<float> line(bad.size());
  for (size_t sector = 0; sector < history.sums.size(); ++sector) {
    const double share = 1 / history.views_in[sector], *sums = &history.sums[sector][first];
    for (size_t x = 0; x < line.size(); ++x) line[x] = static_cast<float>(share * sums[x]) + bad[x];
    bridge_gaps(line, std::ssize(line), 0);
    stripes.push_back(stripes_in(line, widest));
  }
  return stripes;
}

}  // namespace

MendedViews::MendedViews(const Source& views, const FaultSearch& search, bool reads_whole_views)
    : views_(views),
      search_(search),
      band_rows_(reads_whole_views ? 64 : 16),
      fault_sectors_(search.partial_rings ? Sectors(search, grid().size[2]).count : 1),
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
  const Sectors sectors(search_, views);
  const BandHistory history(views_, rows, sectors.count);
  for (int64_t row = rows.begin; row < rows.end; ++row) {
    const int64_t first = (row - rows.begin) * width;
    std::vector<float> bad(width), rings(width);
    if (search_.bad_pixels) mark_bad_pixels(history, first, static_cast<double>(views), bad);
    std::vector<std::vector<float>> stripes;
    if (search_.ring_width > 0) stripes = stripes_of_sectors(history, first, bad, search_.ring_width);
    for (int64_t sector = 0; sector < fault_sectors_; ++sector) {
      const int64_t from = std::clamp<int64_t>(sector - sectors.voting / 2, 0, sectors.count - sectors.voting);
      if (!stripes.empty()) rings = median_line(std::span(stripes).subspan(from, sectors.voting));
      std::ranges::transform(bad, rings, faults_.data() + (sector * height + row) * width, std::plus());
    }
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
  const int64_t history = (8 * Sectors(search_, grid().size[2]).count + 12) * band_rows_ * grid().size[0];
  return history + faults_.bytes() / thread_count() + views_.scratch_bytes(std::max(rows, band_rows_));
}

}  // namespace twinvox::ct
