#include "ct/preprocess/phase_retrieval.h"

#include <bit>

#include "core/error.h"
#include "numerics/twiddles.h"
#include "simd/fft.h"
#include "simd/row_correction.h"

namespace twinvox::ct {
namespace {

constexpr int64_t lanes = cpu::fft_lanes;

/// One point of as many transforms as run side by side.
struct alignas(64) FftPoint {
  std::array<float, lanes> re, im;
};

PhaseFilter::Axis phase_axis(int64_t pixels, double decay) {
  // Ten decay lengths leave 2e-5 of a step; the rest is for the ripple of a filter that is narrower than a pixel.
  PhaseFilter::Axis axis{.margin = pixels == 1 ? 0 : static_cast<int>(std::ceil(10 * decay)) + 16};
  axis.transform = std::max<int>(lanes, static_cast<int>(std::bit_ceil(2U * axis.margin + 1)));
  // Longer tiles waste less on margins, but thin bands and the cache want short ones.
  const auto points = [&](const PhaseFilter::Axis& of) { return of.tiles_of({0, pixels}).size() * of.transform; };
  for (PhaseFilter::Axis longer = axis; (longer.transform *= 2) <= std::max(256, 12 * axis.margin);)
    if (points(longer) < points(axis)) axis = longer;
  axis.radians_per_step = static_cast<float>(2 * pi * decay / axis.transform);
  return axis;
}

}  // namespace

PhaseFilter design_phase_filter(const Geometry& geometry, const Grid& detector, const Illumination& beam,
                                double delta_beta, Findings& findings) {
  constexpr double kev_millimetres = 1.23984193e-6, longest_decay = 200;
  const RtkView& view = geometry.views.front().rtk();
  const double distance = beam.propagation_mm.value_or(view.parallel() ? 0 : std::abs(view.sdd) - std::abs(view.sid));
  if (!(beam.energy_kev > 0))
    throw InputError("--paganin needs the photons' energy, which the scan does not record; give --energy");
  if (!(distance > 0)) {
    throw InputError(
        "--paganin needs the distance from the sample to the detector, which the scan does not record; give "
        "--propagation");
  }
  const double magnification = geometry.magnification(), wavelength = kev_millimetres / *beam.energy_kev;
  const double on_detector = magnification * std::sqrt(wavelength * distance / magnification * delta_beta / (4 * pi));
  const double across = on_detector / detector.spacing.x, along = on_detector / detector.spacing.y;
  if (std::max(across, along) > longest_decay) {
    throw InputError(
        "Paganin's filter would spread over {:.4g} pixels, past the limit of {}; check that the pixel size, {:.4g}, "
        "and "
        "the distance, {:.4g}, are in mm, or lower --paganin",
        std::max(across, along), longest_decay, detector.spacing.x, distance);
  }
  findings.note("Phase retrieval: {:.4g} keV over {:.4g} mm; the filter decays over {:.3g} pixels", *beam.energy_kev,
                distance, across);
  if (across < 0.1) {
    findings.warn(
        "Paganin's filter spreads over only {:.2g} pixels, and changes little; check that the pixel size, {:.4g}, is "
        "in mm",
        across, detector.spacing.x);
  }
  return {phase_axis(detector.size[0], across), phase_axis(detector.size[1], along)};
}

RetrievedViews::RetrievedViews(const Source& views, PhaseFilter filter, std::vector<double> polynomial)
    : views_(views),
      filter_(filter),
      polynomial_(std::move(polynomial)),
      twiddles_x_(twiddle_table<float>(filter.x.transform)),
      twiddles_y_(twiddle_table<float>(filter.y.transform)) {}

// The tiles lie in strips of `lanes` columns, so that those are transformed side by side. Their rows go through `line`.
void RetrievedViews::filter_tile_pair(float* strips, float* line) const {
  const int width = filter_.x.transform, height = filter_.y.transform;
  auto *tile = reinterpret_cast<FftPoint*>(strips), *row = reinterpret_cast<FftPoint*>(line);
  for (int64_t strip = 0; strip < width / lanes; ++strip)
    cpu::forward_fft(tile[strip * height].re.data(), height, twiddles_y_.data());
  for (int first = 0; first < height; first += lanes) {
    const auto exchange = [&] {
      for (int x = 0; x < width; ++x) {
        for (int lane = 0; lane < lanes; ++lane) {
          FftPoint& point = tile[x / lanes * height + first + lane];
          std::swap(row[x].re[lane], point.re[x % lanes]);
          std::swap(row[x].im[lane], point.im[x % lanes]);
        }
      }
    };
    std::array<float, lanes> terms{};
    for (int lane = 0; lane < lanes; ++lane) terms[lane] = filter_.y.term(first + lane);
    exchange();
    cpu::forward_fft(line, width, twiddles_x_.data());
    for (int x = 0; x < width; ++x) {
      const float term = filter_.x.term(x);
      for (int lane = 0; lane < lanes; ++lane) {
        const float gain = filter_.gain(term, terms[lane]);
        row[x].re[lane] *= gain, row[x].im[lane] *= gain;
      }
    }
    cpu::inverse_fft(line, width, twiddles_x_.data());
    exchange();
  }
  for (int64_t strip = 0; strip < width / lanes; ++strip)
    cpu::inverse_fft(tile[strip * height].re.data(), height, twiddles_y_.data());
}

void RetrievedViews::read(int64_t view, Range rows, std::span<float> pixels) const {
  const int64_t width = grid().size[0], height = grid().size[1];
  const PhaseFilter::Axis &across = filter_.x, &along = filter_.y;
  const Range behind = rows_behind(rows), tile_rows = along.tiles_of(rows);
  // The allocator would keep several of these for each thread, if they were freed.
  thread_local std::vector<float> transmissions;
  thread_local std::vector<FftPoint> tile, line;
  transmissions.reserve(most_rows_behind(rows.size()) * width);
  transmissions.resize(behind.size() * width);
  views_.read(view, behind, transmissions);
  cpu::take_exponential(transmissions);
  tile.resize(across.transform / lanes * along.transform);
  line.resize(across.transform);
  const auto point = [&](int64_t x, int64_t y) -> FftPoint& { return tile[x / lanes * along.transform + y]; };
  for (int64_t tile_row = tile_rows.begin; tile_row < tile_rows.end; ++tile_row) {
    // The filter is real, so two neighbouring tiles pass through it as the real and imaginary parts of one.
    for (int64_t pair = 0; pair < filter_.pairs(width); ++pair) {
      for (int y = 0; y < along.transform; ++y) {
        const float* source = &transmissions[(along.source(tile_row, y, height) - behind.begin) * width];
        for (int x = 0; x < across.transform; ++x) {
          point(x, y).re[x % lanes] = source[across.source(2 * pair, x, width)];
          point(x, y).im[x % lanes] = source[across.source(2 * pair + 1, x, width)];
        }
      }
      filter_tile_pair(tile.front().re.data(), line.front().re.data());
      const Range kept = intersection(rows, {tile_row * along.kept(), (tile_row + 1) * along.kept()});
      for (int64_t row = kept.begin; row < kept.end; ++row) {
        const int64_t y = row - along.start(tile_row);
        for (int x = across.margin; x < across.margin + across.kept(); ++x) {
          const int64_t column = across.start(2 * pair) + x, at = (row - rows.begin) * width + column;
          if (column < width) pixels[at] = point(x, y).re[x % lanes];
          if (column + across.kept() < width) pixels[at + across.kept()] = point(x, y).im[x % lanes];
        }
      }
    }
  }
  cpu::take_logarithm({}, pixels);
  cpu::apply_polynomial(polynomial_, pixels);
}

int64_t RetrievedViews::scratch_bytes(int64_t rows) const {
  rows = most_rows_behind(rows);
  return 4 * rows * grid().size[0] + 8 * (filter_.y.transform + lanes) * filter_.x.transform +
         views_.scratch_bytes(rows);
}

}  // namespace twinvox::ct
