#include "dwi/maps/bias_field.h"

#include <unsupported/Eigen/FFT>

#include "core/error.h"
#include "core/interval.h"
#include "dwi/acquisition/images.h"
#include "numerics/spline_grid.h"

namespace twinvox {
namespace {

using AxisMaps = std::array<BandedMap, 3>;

std::vector<float> mapped_along_axes(std::vector<float> values, const AxisMaps& maps) {
  Int3 size{maps[0].inputs, maps[1].inputs, maps[2].inputs};
  const bool grows = maps[2].outputs() > size.z;  // The slowest axis vectorises best, so it meets the larger array.
  for (int k = 0; k < 3; ++k) values = map_lines(values, size, grows ? k : 2 - k, maps[grows ? k : 2 - k]);
  return values;
}

/// Replaces each value by its expectation under the histogram from which a Gaussian blur has been removed.
std::vector<float> sharpened(std::span<const float> values) {
  constexpr int bins = 200, length = 512, margin = (length - bins) / 2;
  constexpr double blur_fwhm = 0.15, wiener_noise = 0.01;
  Interval range;
  for (const float value : values) range.add(value);
  const double width = std::max(range.length(), 1e-6) / (bins - 1), sigma = blur_fwhm / fwhm_per_sigma / width;
  const auto place_of = [&](float value) {
    const double at = (value - range.low) / width + margin;
    return std::pair(static_cast<int>(at), at - static_cast<int>(at));
  };
  std::vector<double> counts(length), blur(length);
  for (const float value : values) {
    const auto [bin, fraction] = place_of(value);
    counts[bin] += 1 - fraction, counts[bin + 1] += fraction;
  }
  for (int k = 0; k < length; ++k) blur[k] = std::exp(-0.5 * std::pow(std::min(k, length - k) / sigma, 2));
  const double blur_total = std::accumulate(blur.begin(), blur.end(), 0.0);

  Eigen::FFT<double> fft;
  std::vector<std::complex<double>> response, spectrum;
  fft.fwd(response, blur);
  const auto filtered = [&](std::vector<double> line, auto gain_of) {
    fft.fwd(spectrum, line);
    for (int k = 0; k < length; ++k) spectrum[k] *= gain_of(response[k].real() / blur_total);
    fft.inv(line, spectrum);
    return line;
  };
  std::vector<double> sharp = filtered(counts, [](double gain) { return gain / (gain * gain + wiener_noise); }),
                      moments(length);
  for (int k = 0; k < length; ++k) moments[k] = (k - margin) * (sharp[k] = std::max(sharp[k], 0.0));
  moments = filtered(moments, std::identity());
  sharp = filtered(sharp, std::identity());
  for (int k = 0; k < length; ++k)
    moments[k] = range.low + width * (sharp[k] > 1e-9 ? moments[k] / sharp[k] : k - margin);
  return transformed<float>(values, [&](float value) {
    const auto [bin, fraction] = place_of(value);
    return static_cast<float>(std::lerp(moments[bin], moments[bin + 1], fraction));
  });
}

/// The logarithm of an image at evenly spaced voxels of the box around its mask.
class BiasSamples {
 public:
  BiasSamples(std::span<const float> image, const CentredGrid& grid, std::span<const std::uint8_t> mask) : grid_(grid) {
    constexpr double wanted_samples = 20'000;  // Many for each knot and each bin.
    const auto counts = [&](int64_t at) { return mask[at] != 0 && image[at] > 0; };
    const std::vector<int64_t> inside = indices_where(grid.voxels(), counts);
    if (inside.empty()) return;
    for (const int64_t at : inside) {
      const Int3 voxel = voxel_at(at, grid.size);
      for (int axis = 0; axis < 3; ++axis) box_[axis].add(voxel[axis]);
    }
    const double apart_mm = std::cbrt(static_cast<double>(inside.size()) * cell_volume(grid) / wanted_samples);
    for (int axis = 0; axis < 3; ++axis) {
      const double stride = std::max(std::round(apart_mm / grid.step(axis)), 1.0);
      const auto count = static_cast<int>(box_[axis].length() / stride) + 1;
      const double first = box_[axis].low + std::floor((box_[axis].length() - (count - 1) * stride) / 2);
      for (int k = 0; k < count; ++k) positions_[axis].push_back(first + k * stride);
      size_ = size_.with(axis, count);
    }
    for (int64_t k = 0; k < size_.product(); ++k) {
      const Int3 place = voxel_at(k, size_);
      const auto along = [&](int axis) { return static_cast<int>(positions_[axis][place[axis]]); };
      const int64_t at = offset_of({along(0), along(1), along(2)}, grid.size);
      if (counts(at)) places_.push_back(k), logarithms_.push_back(std::log(image[at]));
    }
  }

  size_t count() const { return places_.size(); }

  /// Fits one level, takes it from the samples, and returns it at every voxel.
  std::vector<float> remove_level(int spans) {
    constexpr int most_rounds = 50;
    constexpr double settled_deviation = 1e-3;
    // Each sample proposes coefficients by itself, and each knot takes a weighted mean of the proposals (Lee, Wolberg
    // and Shin, IEEE Trans. Vis. Comput. Graph. 1997, 3:228). That stays tame where the mask leaves a knot few samples.
    AxisMaps to_samples, to_voxels, proposals, votes;
    for (int axis = 0; axis < 3; ++axis) {
      const double spacing = (box_[axis].length() + 1) / spans;
      const Knots knots{spans + 3, spacing, box_[axis].low - 0.5 - spacing};
      std::vector<double> voxels = centred_positions(grid_.size[axis], 1, grid_.size[axis]);
      for (double& at : voxels) at = std::clamp(at, box_[axis].low, box_[axis].high);
      to_voxels[axis] = spline_map(knots, voxels);
      BandedMap cubes = to_samples[axis] = spline_map(knots, positions_[axis]);
      for (int output = 0; output < cubes.outputs(); ++output) {
        const std::span<float> row = std::span(cubes.weights).subspan(int64_t{output} * cubes.width, cubes.width);
        const float squares = std::inner_product(row.begin(), row.end(), row.begin(), 0.0F);
        for (float& weight : row) weight *= weight * weight / squares;
      }
      proposals[axis] = transposed(cubes);
      votes[axis] = transposed(squared(to_samples[axis]));
    }
    const std::vector<float> turnout = mapped_along_axes(scattered(std::vector<float>(count(), 1)), votes);
    std::vector<float> total(turnout.size());
    for (int round = 0; round < most_rounds; ++round) {
      std::vector<float> misfit = sharpened(logarithms_);
      std::ranges::transform(logarithms_, misfit, misfit.begin(), std::minus());
      std::vector<float> step = mapped_along_axes(scattered(misfit), proposals);
      for (size_t k = 0; k < step.size(); ++k) total[k] += step[k] = turnout[k] > 0 ? step[k] / turnout[k] : 0;
      if (subtract(mapped_along_axes(step, to_samples)) < settled_deviation) break;
    }
    return mapped_along_axes(total, to_voxels);
  }

 private:
  std::vector<float> scattered(std::span<const float> values) const {
    std::vector<float> box(size_.product());
    for (size_t k = 0; k < count(); ++k) box[places_[k]] = values[k];
    return box;
  }

  /// Returns the standard deviation of the change.
  double subtract(std::span<const float> box) {
    double sum = 0, squares = 0;
    for (size_t k = 0; k < count(); ++k) {
      const float change = box[places_[k]];
      logarithms_[k] -= change, sum += change, squares += change * change;
    }
    const auto samples = static_cast<double>(count());
    return std::sqrt(std::max(squares / samples - std::pow(sum / samples, 2), 0.0));
  }

  CentredGrid grid_;
  std::array<Interval, 3> box_;
  std::array<std::vector<double>, 3> positions_;
  Int3 size_;
  std::vector<int64_t> places_;
  std::vector<float> logarithms_;
};

}  // namespace

std::vector<float> bias_field_of(std::span<const float> image, const CentredGrid& grid,
                                 std::span<const std::uint8_t> mask, const BiasSettings& settings,
                                 const std::string& name) {
  constexpr size_t fewest_head_voxels = 200;
  BiasSamples samples(image, grid, mask);
  if (samples.count() < fewest_head_voxels) {
    throw InputError("only {} voxels of {} are above zero within the mask, and a bias field needs {}; check the mask",
                     samples.count(), name, fewest_head_voxels);
  }
  std::vector<float> field(grid.voxels());
  for (int level = 0; level < settings.levels; ++level)
    std::ranges::transform(field, samples.remove_level(1 << level), field.begin(), std::plus());
  const double mean = std::inner_product(field.begin(), field.end(), mask.begin(), 0.0) /
                      static_cast<double>(std::ranges::count(mask, 1));
  each_voxel(grid, [&](Int3 /*voxel*/, int64_t at) { field[at] = std::exp(field[at] - static_cast<float>(mean)); });
  return field;
}

std::string bias_summary(std::span<const float> field, std::span<const std::uint8_t> mask) {
  Interval range;
  for (size_t at = 0; at < field.size(); ++at) {
    if (mask[at] != 0) range.add(field[at]);
  }
  return fmt::format("The bias field runs from {:.2f} to {:.2f} within the mask", range.low, range.high);
}

void remove_bias(std::span<float> samples, std::span<const float> field) {
  parallel_for(std::ssize(samples) / std::ssize(field), [&](int64_t n) {
    const std::span<float> volume = samples.subspan(n * field.size(), field.size());
    std::ranges::transform(volume, field, volume.begin(), std::divides());
  });
}

}  // namespace twinvox
