#include "ct/preprocess/detector_faults.h"

#include <limits>

#include "core/parallel.h"
#include "core/quantile.h"

namespace twinvox::ct {
namespace {

constexpr float no_value = std::numeric_limits<float>::quiet_NaN();

/// The line is mirrored at its ends.
std::vector<float> running_median(std::span<const float> line, int64_t reach) {
  const int64_t last = std::ssize(line) - 1;
  reach = std::min(reach, last);
  std::vector<float> medians, window(2 * reach + 1);
  for (int64_t x = 0; x <= last; ++x) {
    for (int64_t k = -reach; k <= reach; ++k) window[k + reach] = line[last - std::abs(last - std::abs(x + k))];
    medians.push_back(quantile_of(window, 0.5));
  }
  return medians;
}

/// The one nearer to zero, or zero if their signs differ.
float minmod(float one, float other) { return one * other <= 0 ? 0 : std::abs(one) < std::abs(other) ? one : other; }

/// What stands out from a running median, which follows steps but not stripes up to `widest`.
std::vector<float> stripes_in(std::span<const float> line, int64_t widest) {
  const int64_t last = std::ssize(line) - 1;
  std::vector<float> stripes, certain, sizes, window;
  for (int64_t x = 0; x <= last; ++x) {
    const auto at = [&](int64_t k) { return line[std::max<int64_t>(0, last - std::abs(last - std::abs(x + k)))]; };
    const auto median_over = [&](int64_t from, int64_t to, const auto& value) {
      window.clear();
      for (int64_t k = from; k <= to; ++k) window.push_back(value(k));
      return quantile_of(window, 0.5);
    };
    const auto excess = [&](int64_t from, int64_t to, float slope) {
      return at(0) - median_over(from, to, [&](int64_t k) { return at(k) - slope * static_cast<float>(k); });
    };
    const int64_t side = 2 * widest + 1;
    const float left = median_over(-side, -1, [&](int64_t k) { return at(k) - at(k - 1); });
    const float right = median_over(1, side, [&](int64_t k) { return at(k + 1) - at(k); });
    // A slope hides stripes from a median, so the slope that both sides share goes first. Beside an edge that is none.
    stripes.push_back(excess(-widest, widest, minmod(left, right)));
    // A median also clips the peak at a tube's wall. Unlike a stripe, that stands out further from one side than from
    // the other.
    const float from_left = excess(-side, -1, left), from_right = excess(1, side, right);
    const float shared = minmod(from_left, from_right);
    certain.push_back(stripes.back() * shared > 0 ? 2 * std::abs(shared) - 3 * std::abs(from_left - from_right) : 0);
    sizes.push_back(std::abs(stripes.back()));
  }
  // Where every pixel has a fault of its own, the sides disagree by about this much.
  const float usual = 3 * quantile_of(sizes, 0.75);
  for (int64_t x = 0; x <= last; ++x) {
    const float most = usual + std::max(0.0F, certain[x]);
    stripes[x] = std::clamp(stripes[x], -most, most);
  }
  return stripes;
}

/// Means over the views, for one row.
struct RowHistory {
  std::vector<std::vector<double>> sectors;  ///< The mean of each run of views.
  std::vector<double> mean, mean_square;
};

void mark_bad_pixels(const RowHistory& row, std::span<float> faults) {
  const std::vector<float> mean(row.mean.begin(), row.mean.end());
  std::vector<float> spread(mean.size());
  for (size_t x = 0; x < mean.size(); ++x)
    spread[x] = static_cast<float>(std::sqrt(std::max(0.0, row.mean_square[x] - row.mean[x] * row.mean[x])));
  const std::vector<float> level = running_median(mean, 2), usual_spread = running_median(spread, 2);
  // A stuck pixel varies by a small share of its neighbours' spread, unless that is only rounding, as behind a centred
  // cylinder. A dead or hot one is off by an amount of line integral, plus that share of their level.
  constexpr float stuck_share = 0.02F, rounding = 1e-5F, most_error = 0.2F;
  for (size_t x = 0; x < mean.size(); ++x) {
    const bool is_stuck = spread[x] < stuck_share * usual_spread[x] && usual_spread[x] > rounding * std::abs(level[x]);
    if (is_stuck || std::abs(mean[x] - level[x]) > most_error + most_error * std::abs(level[x])) faults[x] = no_value;
  }
}

/// A fault shows in every sector of the scan and the object's detail in few, so the median keeps the fault alone.
void add_rings(const RowHistory& row, int64_t widest, std::span<float> faults) {
  std::vector<std::vector<float>> stripes;
  for (const std::vector<double>& sector : row.sectors) {
    std::vector<float> line(sector.begin(), sector.end());
    for (size_t x = 0; x < line.size(); ++x) line[x] -= faults[x];
    bridge_gaps(line, std::ssize(line));
    stripes.push_back(stripes_in(line, widest));
  }
  std::vector<float> votes(stripes.size());
  for (size_t x = 0; x < faults.size(); ++x) {
    std::ranges::transform(stripes, votes.begin(), [&](const std::vector<float>& line) { return line[x]; });
    faults[x] += quantile_of(votes, 0.5);
  }
}

std::vector<RowHistory> histories_of(const Source& views, Range rows) {
  constexpr int64_t most_sectors = 9;  // Odd, so that their median is one of them.
  const int64_t width = views.grid().size[0], count = views.grid().size[2], sectors = std::min(most_sectors, count);
  const std::vector<double> zeros(width);
  std::vector<RowHistory> histories(rows.size(), {std::vector(sectors, zeros), zeros, zeros});
  std::vector<float> pixels(rows.size() * width);
  for (int64_t sector = 0; sector < sectors; ++sector) {
    const Range part{sector * count / sectors, (sector + 1) * count / sectors};
    const double in_sector = 1 / static_cast<double>(part.size()), in_scan = 1 / static_cast<double>(count);
    for (int64_t view = part.begin; view < part.end; ++view) {
      views.read(view, rows, pixels);
      for (int64_t row = 0; row < rows.size(); ++row) {
        RowHistory& history = histories[row];
        for (int64_t x = 0; x < width; ++x) {
          const double value = pixels[row * width + x];
          history.sectors[sector][x] += in_sector * value;
          history.mean[x] += in_scan * value;
          history.mean_square[x] += in_scan * value * value;
        }
      }
    }
  }
  return histories;
}

}  // namespace

void bridge_gaps(std::span<float> pixels, int64_t width) {
  for (; !pixels.empty(); pixels = pixels.subspan(width)) {
    for (int64_t x = 0; x < width; ++x) {
      if (!std::isnan(pixels[x])) continue;
      int64_t end = x;
      while (end < width && std::isnan(pixels[end])) ++end;
      const float right = end < width ? pixels[end] : x > 0 ? pixels[x - 1] : 0, left = x > 0 ? pixels[x - 1] : right;
      for (int64_t at = x; at < end; ++at)
        pixels[at] = std::lerp(left, right, static_cast<float>(at - x + 1) / static_cast<float>(end - x + 1));
    }
  }
}

std::vector<float> find_faults(const Source& views, const FaultSearch& search) {
  const Size3& size = views.grid().size;
  std::vector<float> faults(size[0] * size[1]);
  const std::vector<Range> bands = split({0, size[1]}, 32);
  parallel_for(std::ssize(bands), [&](int64_t band) {
    int64_t row = bands[band].begin;
    for (const RowHistory& history : histories_of(views, bands[band])) {
      const std::span line = std::span(faults).subspan(row++ * size[0], size[0]);
      if (search.bad_pixels) mark_bad_pixels(history, line);
      if (search.ring_width > 0) add_rings(history, search.ring_width, line);
    }
  });
  return faults;
}

void MendedViews::read(int64_t view, Range rows, std::span<float> pixels) const {
  views_.read(view, rows, pixels);
  const int64_t width = grid().size[0];
  for (int64_t at = 0; at < std::ssize(pixels); ++at) pixels[at] -= faults_[rows.begin * width + at];
  bridge_gaps(pixels, width);
}

}  // namespace twinvox::ct
