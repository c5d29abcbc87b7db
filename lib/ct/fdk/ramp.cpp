#include "ct/fdk/ramp.h"

#include <bit>
#include <complex>
#include <unsupported/Eigen/FFT>

#include "numerics/twiddles.h"

namespace twinvox::ct {
namespace {

/// The length of RTK's transform, on which its windows and padding depend slightly. Kernels are designed at this
/// length so that results match, and then applied at whichever power of two suffices.
int rtk_length(int64_t samples) {
  for (auto length = static_cast<int>(2 * samples);; ++length) {
    int rest = length;
    for (const int prime : {2, 3, 5, 7, 11, 13}) {
      while (rest % prime == 0) rest /= prime;
    }
    if (rest == 1) return length;
  }
}

/// At a frequency of `x` times the cut-off.
double gain_of(WindowShape shape, double x) {
  using enum WindowShape;
  if (x >= 1 && shape != butterworth) return 0;
  switch (shape) {
    case shepp_logan:
      return x > 0 ? std::sin(pi / 2 * x) / (pi / 2 * x) : 1;
    case cosine:
      return std::cos(pi / 2 * x);
    case hamming:
      return 0.54 + 0.46 * std::cos(pi * x);
    case hann:
      return (1 + std::cos(pi * x)) / 2;
    case parzen:
      return x < 0.5 ? 1 - 6 * x * x * (1 - x) : 2 * std::pow(1 - x, 3);
    case butterworth:
      return 1 / (1 + std::pow(x, 4));
    case ramp:
      break;
  }
  return 1;
}

std::vector<double> windowed_by(const RampWindow& window, const std::vector<double>& kernel) {
  if (window.shape == WindowShape::ramp && window.cut >= 1) return kernel;
  const auto length = static_cast<int>(kernel.size());
  const int bins = length / 2 + 1;
  const double width = std::max(1.0, std::round(bins * std::min(window.cut, 1.0)));
  Eigen::FFT<double> fft;
  std::vector<std::complex<double>> spectrum;
  fft.fwd(spectrum, kernel);
  for (int bin = 0; bin < length; ++bin) {
    const int frequency = std::min(bin, length - bin);
    spectrum[bin] *= gain_of(window.shape, frequency / width);
  }
  std::vector<double> windowed;
  fft.inv(windowed, spectrum);
  return windowed;
}

std::vector<double> ramp_kernel(int length, double pitch) {
  std::vector<double> kernel(length);
  kernel[0] = 1 / (4 * pitch);
  for (int n = 1; n < length / 2; n += 2) kernel[n] = kernel[length - n] = -1 / (pi * pi * n * n * pitch);
  return kernel;
}

/// The window as taps, so that a slab needs only nearby rows.
std::vector<float> vertical_taps(int64_t rows, double hann) {
  if (hann == 0 || rows == 1) return {1};
  std::vector<double> impulse(rtk_length(rows));
  impulse[0] = 1;
  const std::vector<double> kernel = windowed_by({WindowShape::hann, hann}, impulse);
  constexpr double least_tap = 1e-6;  // As a share of the middle one. They fall off as 1/n³.
  int64_t count = rows;
  while (std::abs(kernel[count - 1]) < least_tap * kernel[0]) --count;
  return {kernel.begin(), kernel.begin() + count};
}

std::vector<float> taper_for(int columns, int room, double pad) {
  const double length = std::floor(pad * columns);
  std::vector<float> taper(static_cast<size_t>(std::min<double>(length, room)));
  for (size_t index = 0; index < taper.size(); ++index) {
    const double remaining = length - 1 - static_cast<double>(index);
    taper[index] = remaining > 0 ? static_cast<float>(std::pow(std::sin(pi * remaining / (2 * length - 2)), 0.75)) : 0;
  }
  return taper;
}

/// In the order in which the backends' forward passes leave it, and with the inverse transform's scale.
std::vector<Complex<float>> spectrum_of(std::vector<Complex<double>> kernel) {
  const auto length = static_cast<int>(kernel.size());
  const std::vector<Twiddles<double>> table = twiddle_table<double>(length);
  for (int quarter = length / 4; quarter >= 1; quarter /= 4) {
    for (int index = 0; index < length / 4; ++index) forward_butterfly(kernel.data(), index, quarter, table.data());
  }
  std::vector<Complex<float>> spectrum(length);
  for (int bin = 0; bin < length; ++bin) {
    Complex<double> value = kernel[bin];
    if (has_pair_pass(length)) value = bin % 2 == 0 ? value + kernel[bin + 1] : kernel[bin - 1] - value;
    spectrum[bin] = {static_cast<float>(value.re / length), static_cast<float>(value.im / length)};
  }
  return spectrum;
}

}  // namespace

ViewFilter design_filter(RowLayout row, const Grid& detector, Range wanted, const RampOptions& options) {
  const int period = rtk_length(row.padded_columns);
  ViewFilter filter;
  filter.taper = taper_for(row.padded_columns, (period - row.padded_columns) / 2, options.pad);
  row.taper_length = static_cast<int>(filter.taper.size());
  filter.row = row;
  filter.vertical_taps = vertical_taps(detector.size[1], options.hann_y);
  filter.filtered_columns = static_cast<int>(wanted.size());

  const RampWindow window = options.hann > 0 ? RampWindow{WindowShape::hann, options.hann} : options.window;
  const std::vector<double> ramp = windowed_by(window, ramp_kernel(period, detector.spacing.x));
  const auto length =
      static_cast<int>(std::bit_ceil<unsigned>(std::max(16, row.input_columns() + filter.filtered_columns)));
  // Differences need the ramp's running sum. They add up to zero, so its constant is free, and is chosen small.
  const int64_t shift = wanted.begin - row.first_input();
  std::vector<double> sums{ramp[0] / 2};
  for (int64_t distance = 1; distance <= std::abs(shift) + length; ++distance)
    sums.push_back(sums.back() + ramp[distance % period]);
  std::vector<Complex<double>> kernel(length, {0, 0});
  for (int lag = -row.input_columns(); lag < filter.filtered_columns; ++lag) {
    kernel[(lag + length) % length].re = lag + shift >= 0 ? sums[lag + shift] : -sums[-1 - lag - shift];
  }
  filter.spectrum = spectrum_of(std::move(kernel));
  filter.twiddles = twiddle_table<float>(length);
  return filter;
}

}  // namespace twinvox::ct
