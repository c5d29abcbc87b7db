#include "ct/iterative/noise_model.h"

#include "core/parallel.h"
#include "core/quantile.h"

namespace twinvox::ct {
namespace {

struct NoiseSample {
  float level, noise;
};

std::vector<NoiseSample> samples_of(const Source& views, int64_t view) {
  constexpr int64_t most_rows = 48, most_columns = 512;  // They bound the time.
  const Size3& size = views.grid().size;
  if (size[0] < 3) return {};
  const int64_t height = size[1] < 3 ? 1 : 3;
  const auto second_difference = [](const float* at, int64_t step) {
    return (at[0] - 2 * at[step] + at[2 * step]) / std::sqrt(6.0F);
  };
  std::vector<NoiseSample> samples;
  std::vector<float> band(height * size[0]);
  const std::vector<int64_t> columns = spread_over(size[0] - 2, most_columns);
  for (const int64_t row : spread_over(size[1] - height + 1, most_rows)) {
    views.read(view, {row, row + height}, band);
    for (const int64_t column : columns) {
      std::array<float, 3> bends{};
      float sum = 0;
      for (int64_t line = 0; line < height; ++line) {
        const float* at = &band[line * size[0] + column];
        bends[line] = second_difference(at, 1);
        sum += at[0] + at[1] + at[2];
      }
      samples.push_back({sum / static_cast<float>(3 * height),
                         std::abs(height == 1 ? bends[0] : second_difference(bends.data(), 1))});
    }
  }
  return samples;
}

struct NoiseBand {
  double level, log_variance;
  size_t samples;
};

/// For equal parts of the range of the line integrals, where they have enough pixels and these are not all alike.
std::vector<NoiseBand> bands_of(const std::vector<NoiseSample>& samples, double highest) {
  constexpr int count = 10;
  constexpr size_t least_samples = 30;
  constexpr double median_sigmas = 0.6745;  // The median size of normal noise.
  std::array<std::vector<float>, count> levels, noises;
  for (const auto& [level, noise] : samples) {
    const auto band = static_cast<size_t>(std::clamp(level / highest * count, 0.0, count - 1.0));
    levels[band].push_back(level), noises[band].push_back(noise);
  }
  std::vector<NoiseBand> bands;
  for (int band = 0; band < count; ++band) {
    const double deviation = noises[band].size() < least_samples ? 0 : quantile_of(noises[band], 0.5) / median_sigmas;
    if (deviation > 0) bands.push_back({quantile_of(levels[band], 0.5), 2 * std::log(deviation), noises[band].size()});
  }
  return bands;
}

/// The median of the slopes between pairs (Theil and Sen), since edges pass for noise in some bands.
double growth_in(const std::vector<NoiseBand>& bands) {
  std::vector<double> slopes;
  for (size_t high = 0; high < bands.size(); ++high)
    for (size_t low = 0; low < high; ++low)
      slopes.push_back((bands[high].log_variance - bands[low].log_variance) / (bands[high].level - bands[low].level));
  return slopes.empty() ? 0 : quantile_of(slopes, 0.5);
}

}  // namespace

void NoiseModel::weigh(std::span<const float> view, int64_t columns, std::span<float> weights) const {
  if (deviation == 0) return;
  const auto photons = static_cast<float>(std::pow(deviation / in_air(), 2)), rate = static_cast<float>(growth);
  const auto darkest = static_cast<float>(2 * highest);  // So that no outlier counts for nothing.
  const int64_t rows = std::ssize(view) / columns;
  std::vector<float> tops(columns);
  for (int64_t row = 0; row < rows; ++row) {
    // A pixel counts as little as its darkest neighbour. Voxels model the rim of a dense part worst of all, and the
    // bright rays that graze it would outweigh those that cross it.
    const float *line = &view[row * columns], *above = row > 0 ? line - columns : line,
                *below = row + 1 < rows ? line + columns : line;
    for (int64_t x = 0; x < columns; ++x) tops[x] = std::max({0.0F, above[x], line[x], below[x]});
    for (int64_t x = 0; x < columns; ++x) {
      const float level = std::max({tops[std::max<int64_t>(x - 1, 0)], tops[x], tops[std::min(x + 1, columns - 1)]});
      weights[row * columns + x] /= photons * std::exp(rate * std::min(level, darkest)) + 1 - photons;
    }
  }
}

NoiseModel measure_noise(const Source& views, bool holds_counts) {
  const Size3& size = views.grid().size;
  const std::vector<int64_t> chosen = spread_over(size[2], size[1] < 16 ? 128 : 16);
  std::vector<std::vector<NoiseSample>> of_views(chosen.size());
  parallel_for(std::ssize(chosen), [&](int64_t at) { of_views[at] = samples_of(views, chosen[at]); });
  std::vector<NoiseSample> samples;
  for (const std::vector<NoiseSample>& part : of_views) samples.insert(samples.end(), part.begin(), part.end());
  std::vector<float> levels(samples.size() + 1);  // The zero keeps it from being empty.
  std::ranges::transform(samples, levels.begin(), &NoiseSample::level);
  NoiseModel model{.highest = std::max(0.0F, quantile_of(levels, 0.999))};
  if (model.highest == 0) return model;

  const std::vector<NoiseBand> bands = bands_of(samples, model.highest);
  constexpr double most_exponent = 8;  // The darkest rays keep a weight of 3e-4.
  model.growth = std::clamp(holds_counts ? 1 : growth_in(bands), 0.0, most_exponent / model.highest);
  std::vector<double> in_air;
  // A band of few pixels is mostly edges.
  for (const auto& [level, log_variance, count] : bands)
    in_air.insert(in_air.end(), count, log_variance - model.growth * level);
  model.deviation = in_air.empty() ? 0 : std::exp(quantile_of(in_air, 0.5) / 2);
  return model;
}

}  // namespace twinvox::ct
