#include "ct/fdk/gridding.h"

#include <bit>
#include <numeric>

#include "core/error.h"
#include "core/text.h"

namespace twinvox::ct {
namespace {

int transform_length(double least) {
  return static_cast<int>(std::bit_ceil<unsigned>(std::max(16.0, std::ceil(least))));
}

void check_slices_are_level(std::span<const PixelMap> maps, int size_x, int size_z) {
  constexpr double most_stray_rows = 0.05, most_climb = 0.1;
  for (const PixelMap& map : maps) {
    const double climb = rows_per_column(map);
    const Vec3 stray = map.v.slope - climb * map.u.slope;
    const double rows = (std::abs(stray.x) * (size_x - 1) + std::abs(stray.z) * (size_z - 1)) / 2;
    if (!(rows <= most_stray_rows)) {
      refuse_fourier(fmt::format(
          "needs rays that run within the slices, but a tilt of the beam (OutOfPlaneAngle) or of the volume takes them "
          "{:.3g} rows out, and the limit is {}",
          rows, most_stray_rows));
    }
    if (std::abs(climb) > most_climb) {
      refuse_fourier(fmt::format(
          "needs slices that follow the detector's rows, but its roll (InPlaneAngle) takes them {:.3g} rows further "
          "with each column, and the limit is {}",
          std::abs(climb), most_climb));
    }
  }
}

/// The work grows with the square of a slice's width in pixels, however few its voxels.
void check_slice_width(std::span<const PixelMap> maps, int size_x, int size_z, const Interval& shadow, int columns) {
  const int most = 8 * std::max(columns, 128);
  double width = shadow.length();
  for (const PixelMap& map : maps)
    width = std::max({width, std::abs(map.u.slope.x) * size_x, std::abs(map.u.slope.z) * size_z});
  if (!(width <= most))
    refuse_fourier(fmt::format("takes slices that span up to {} of this detector's columns, not {:.0f}", most, width));
}

/// With the shape that Beatty, Nishimura and Pauly (2005) give for a grid of `oversampling` times the voxels.
GriddingKernel kaiser_bessel(double oversampling) {
  const double beta = pi * std::sqrt(std::pow(GriddingKernel::width * (1 - 0.5 / oversampling), 2) - 0.8);
  GriddingKernel kernel;
  double term = 1 / std::cyl_bessel_i(0, beta);
  for (int power = 1; power <= GriddingKernel::order; ++power) {
    term *= beta * beta / (4 * power * power);
    kernel.terms[power - 1] = static_cast<float>(term);
  }
  return kernel;
}

std::vector<float> corrections_for(const GriddingKernel& kernel, int voxels, int cells) {
  constexpr int steps = 64;
  constexpr double step = double{GriddingKernel::radius} / steps;
  std::vector<float> corrections;
  for (int voxel = -(voxels / 2); std::ssize(corrections) < voxels; ++voxel) {
    double transform = 0;
    for (int at = 0; at < steps; ++at) {
      const double distance = (at + 0.5) * step;
      transform += 2 * step * kernel(distance) * std::cos(2 * pi * distance * voxel / cells);
    }
    corrections.push_back(static_cast<float>(1 / transform));
  }
  return corrections;
}

/// The direct method's linear interpolation passes frequencies beyond Nyquist's, which hold a sixth of the power of its
/// noise. Three quarters of a cycle per pixel leaves out less than a hundredth.
std::vector<float> interpolation_response(int period) {
  std::vector<float> response;
  for (int frequency = 0; frequency <= period / 4 * 3; ++frequency) {
    const double angle = pi * frequency / period, sinc = frequency == 0 ? 1 : std::sin(angle) / angle;
    response.push_back(static_cast<float>(sinc * sinc / (2 * period)));
  }
  return response;
}

SpectrumLine line_of(const PixelMap& map, const Gridding& gridding) {
  const auto step = [&](double slope, int cells) {
    constexpr float least = 1e-12F;
    const auto exact = static_cast<float>(slope * cells / gridding.period);
    return std::abs(exact) < least ? least : exact;
  };
  const float x = step(map.u.slope.x, gridding.x.cells), z = step(map.u.slope.z, gridding.z.cells);
  return {x, z, 1 / x, 1 / z};
}

}  // namespace

void refuse_fourier(const std::string& cause) { throw InputError("--method fourier {}; use --method direct", cause); }

Gridding design_gridding(std::span<const PixelMap> maps, int size_x, int size_z, const Interval& shadow,
                         const ViewFilter& filter) {
  check_slices_are_level(maps, size_x, size_z);
  check_slice_width(maps, size_x, size_z, shadow, filter.row.padded_columns);
  constexpr double spare_columns = 4, least_oversampling = 1.5;
  const double columns = filter.filtered_columns;
  Gridding gridding;
  gridding.period = transform_length(std::max({columns, shadow.high, columns - shadow.low}) + spare_columns);
  gridding.response = interpolation_response(gridding.period);

  Gridding::Axis &x = gridding.x, &z = gridding.z;
  x.cells = transform_length(least_oversampling * size_x);
  z.cells = transform_length(least_oversampling * size_z);
  gridding.kernel = kaiser_bessel(std::min({2.0, 1.0 * x.cells / size_x, 1.0 * z.cells / size_z}));
  x.correction = corrections_for(gridding.kernel, size_x, x.cells);
  z.correction = corrections_for(gridding.kernel, size_z, z.cells);

  std::vector<int>& views = gridding.view_of_line;
  views.resize(maps.size());
  std::iota(views.begin(), views.end(), 0);
  std::ranges::stable_sort(views, {}, [&](int view) { return angle_of(line_of(maps[view], gridding)); });
  for (const int view : views) gridding.lines.push_back(line_of(maps[view], gridding));
  return gridding;
}

}  // namespace twinvox::ct
