#include "ct/preprocess/line_integrals.h"

#include "backend/view_correction.h"
#include "core/error.h"
#include "ct/preprocess/corrected_counts.h"
#include "ct/preprocess/pixel_levels.h"
#include "simd/row_correction.h"

namespace twinvox::ct {
namespace {

constexpr double brightest_count = 65535, varian_open_beam = 139000;

/// Subtracts the estimate from a whole view of 16-bit counts.
void subtract_scatter(const Scatter& scatter, std::span<float> counts) {
  double behind_object = 0;
  for (const float count : counts) behind_object += count <= scatter.air_count ? count : 0;
  const double amount = std::min(scatter.ratio * behind_object / static_cast<double>(counts.size()),
                                 std::ranges::min(counts) - scatter.least_count);
  for (float& count : counts) count = static_cast<float>(std::clamp(std::floor(count - amount), 0.0, 65535.0));
}

/// The commonest count among the brightest of a whole view, if enough pixels agree on one.
std::optional<double> estimate_open_beam(std::span<const float> counts) {
  constexpr int bin_width = 4, least_pixels = 21;
  std::vector<int64_t> histogram(65536 / bin_width);
  for (const float count : counts) ++histogram[static_cast<int>(count) / bin_width];
  int64_t top = std::ssize(histogram) - 1;
  while (top > 0 && histogram[top] < least_pixels) --top;
  if (top == 0) return std::nullopt;
  // The top bin counts too: without noise it is the open beam.
  const auto fullest = std::max_element(histogram.begin() + 3 * top / 4, histogram.begin() + top + 1);
  return static_cast<double>(bin_width * (fullest - histogram.begin()));
}

/// The centre value, or the window's median if they differ by more than `multiplier` standard deviations.
/// Reorders the window.
float conditional_median(std::span<float> window, double multiplier) {
  const auto middle = window.begin() + std::ssize(window) / 2;
  const float centre = *middle;
  double sum = 0, sum_of_squares = 0;
  for (const double value : window) sum += value, sum_of_squares += value * value;
  const auto count = static_cast<double>(window.size());
  const double deviation = std::sqrt(std::max(0.0, sum_of_squares / count - sum * sum / (count * count)));
  std::ranges::nth_element(window, middle);
  return std::abs(centre - *middle) > multiplier * deviation ? *middle : centre;
}

}  // namespace

LineIntegrals::LineIntegrals(const Source& stored, StoredValues values, Preprocessing steps, std::string name,
                             Findings& findings)
    : stored_(stored), values_(values), steps_(std::move(steps)), name_(std::move(name)), grid_(stored.grid()) {
  Vec3 first_centre;
  for (int axis = 0; axis < 3; ++axis) {
    const int64_t bin = steps_.binning[axis];
    cropped_[axis] = {steps_.lower_crop[axis], grid_.size[axis] - steps_.upper_crop[axis]};
    // As in ITK, bins stay aligned with the uncropped image.
    binned_[axis] = {round_up(cropped_[axis].begin, bin), cropped_[axis].end / bin * bin};
    if (binned_[axis].empty()) {
      throw InputError(
          "cropping and binning leave nothing of {}, which measures {}; lower --lowercrop, --uppercrop or --binning",
          name_, to_text(stored.grid().size));
    }
    grid_.size[axis] = binned_[axis].size() / bin;
    grid_.spacing[axis] *= static_cast<double>(bin);
    first_centre[axis] = static_cast<double>(binned_[axis].begin) + 0.5 * static_cast<double>(bin - 1);
  }
  grid_.origin = stored.grid().position(first_centre);

  check_count_options();
  const double dark = steps_.dark.value_or(0);
  if (!takes_logarithm()) {
    findings.note("Pixel values: taken as line integrals");
  } else if (values == StoredValues::transmissions) {
    findings.note("Pixel values: counts, divided by the flat image");
  } else {
    findings.note("Pixel values: counts, with open beam {} and dark level {}",
                  estimates_open_beam() ? "estimated for each view" : fmt::format("{}", open_beam()), dark);
  }
}

void LineIntegrals::check_count_options() const {
  const char* of_logarithm = steps_.open_beam ? "--i0" : steps_.dark ? "--idark" : nullptr;
  if (values_ == StoredValues::transmissions && (of_logarithm != nullptr || steps_.scatter))
    throw InputError("--flat and --dark take the place of --i0 and --idark, and exclude --spr; leave those out");
  if (values_ != StoredValues::counts && (estimates_open_beam() || steps_.scatter)) {
    throw InputError(
        "--i0 0, --spr and --nonneg apply to 16-bit unsigned counts, and {} holds another type; leave them out", name_);
  }
  if (values_ != StoredValues::counts && !has_intensities() && steps_.dark) {
    throw InputError(
        "--idark applies to counts, and {} is taken as line integrals, as its pixels are not 16-bit unsigned. If they "
        "are counts, give --i0 too",
        name_);
  }
  if (!steps_.logarithm && of_logarithm != nullptr) {
    throw InputError("{} sets the logarithm, which --nolineint turns off; leave one of them out", of_logarithm);
  }
  if (steps_.zingers > 0 && (!takes_logarithm() || estimates_open_beam()))
    throw InputError("--zingers needs counts and their open beam, and {} lacks one; give --i0 a value, or --flat",
                     name_);
  if (!estimates_open_beam() && steps_.dark.value_or(0) >= open_beam())
    throw InputError("--idark must lie below --i0, which is {}", open_beam());
}

double LineIntegrals::open_beam() const {
  return steps_.open_beam.value_or(values_ == StoredValues::transmissions ? 1
                                   : values_ == StoredValues::wide_counts ? varian_open_beam
                                                                          : brightest_count);
}

std::optional<std::string> LineIntegrals::warning_of_values(const Geometry& geometry) const {
  if (!steps_.logarithm) return std::nullopt;
  Findings none;
  const Preprocessing only_cut{
      .lower_crop = steps_.lower_crop, .upper_crop = steps_.upper_crop, .binning = steps_.binning};
  const std::optional<PixelLevels> levels =
      levels_of(LineIntegrals(stored_, StoredValues::reals, only_cut, name_, none), geometry);
  if (!levels) return std::nullopt;
  if (values_ != StoredValues::counts && !has_intensities()) {
    if (levels->is_negated() && steps_.water_polynomial.empty())
      return fmt::format("the line integrals of {} are negative; ln(I0 / I) has the right sign, or give --wpc 0,-1",
                         name_);
    if (!levels->has_bright_rim()) return std::nullopt;
    return fmt::format(
        "{} is taken as line integrals, but is brightest at the detector's edge, as counts are. For counts, give the "
        "open beam as --i0, here about {:.5g}, or --flat; for line integrals, --nolineint silences this",
        name_, levels->highest);
  }
  const double dark = steps_.dark.value_or(0);
  if (steps_.dark && levels->highest <= dark) {
    throw InputError("the counts of {} reach about {:.5g}, all within the dark level of {}; lower --idark", name_,
                     levels->highest, dark);
  }
  if (steps_.dark && levels->median <= dark)
    return fmt::format("most counts of {} lie within the dark level of {}; check --idark", name_, dark);
  if (estimates_open_beam()) return std::nullopt;
  // In line integrals the air at the rim is near zero, and the object well above it.
  constexpr double dark_rim_share = 0.05, least_core_over_rim = 2;
  // Shares of the open beam. Values that stay below these are no counts; a dark rim makes that likelier.
  constexpr double least_share = 0.01, least_share_if_dark_rim = 0.5;
  // Between these shares, the brightest pixels pass for the open beam.
  constexpr double dimmest_air = 0.9, brightest_air = 1.5;
  const bool has_dark_rim =
      levels->rim < dark_rim_share * levels->highest && levels->core > least_core_over_rim * levels->rim;
  const bool is_declared = values_ == StoredValues::integers || values_ == StoredValues::reals;
  if (is_declared && levels->highest < (has_dark_rim ? least_share_if_dark_rim : least_share) * open_beam()) {
    throw InputError(
        "--i0 {} makes counts of {}, whose pixels are not 16-bit unsigned, reach only about {:.4g}, and look like line "
        "integrals. Leave --i0 out, or lower it",
        open_beam(), name_, levels->highest);
  }
  if (const double ratio = levels->highest / open_beam(); ratio > brightest_air) {
    return fmt::format("{} is up to {:.3g} times as bright as the open beam, so air gets a negative density; check {}",
                       name_, ratio, values_ == StoredValues::transmissions ? "the flat image's exposure" : "--i0");
  }
  if (has_dark_rim) {
    return fmt::format(
        "{} is taken as counts, but is darkest at the detector's edge. If it holds line integrals, give --nolineint; "
        "if the edge is a collimator's shadow, crop it",
        name_);
  }
  if (values_ == StoredValues::transmissions || steps_.open_beam || levels->highest > dimmest_air * open_beam())
    return std::nullopt;
  return fmt::format(
      "the counts of {} reach only about {:.5g}, and the open beam is taken as {}, so densities will be too high; give "
      "--i0 or --flat",
      name_, levels->highest, open_beam());
}

bool LineIntegrals::resamples() const {
  return steps_.median_radius != Size3{} || steps_.binning != Size3{1, 1, 1} || grid_.size[0] != stored_.grid().size[0];
}

int64_t LineIntegrals::scratch_bytes(int64_t rows) const {
  rows = needs_whole_view() ? grid_.size[1] : std::min(rows, cached_rows(stored_.grid().size[0] * steps_.binning[1]));
  const int64_t stored_rows = rows * steps_.binning[1] + 2 * steps_.median_radius[1];
  const int64_t copies = (resamples() ? 2 * steps_.median_radius[2] + 4 : 0) + (needs_whole_view() ? 1 : 0);
  return 4 * copies * stored_rows * stored_.grid().size[0] + stored_.scratch_bytes(stored_rows);
}

// Fills whole stored rows. The median's window repeats the edge of the cropped image.
void LineIntegrals::read_denoised(int64_t stored_view, Range stored_rows, std::span<float> pixels) const {
  const Size3& radius = steps_.median_radius;
  if (radius == Size3{}) return stored_.read(stored_view, stored_rows, pixels);

  const auto inside = [&](int axis, int64_t index) {
    return std::clamp(index, cropped_[axis].begin, cropped_[axis].end - 1);
  };
  const int64_t width = stored_.grid().size[0];
  const Range rows = intersection(cropped_[1], {stored_rows.begin - radius[1], stored_rows.end + radius[1]});
  std::vector<std::vector<float>> neighbours;
  for (int64_t view = stored_view - radius[2]; view <= stored_view + radius[2]; ++view) {
    stored_.read(inside(2, view), rows, neighbours.emplace_back(rows.size() * width));
  }
  std::vector<float> window;
  for (int64_t row = stored_rows.begin; row < stored_rows.end; ++row) {
    for (int64_t column = cropped_[0].begin; column < cropped_[0].end; ++column) {
      window.clear();
      for (const std::vector<float>& neighbour : neighbours) {
        for (int64_t y = row - radius[1]; y <= row + radius[1]; ++y) {
          const float* line = &neighbour[(inside(1, y) - rows.begin) * width];
          for (int64_t x = column - radius[0]; x <= column + radius[0]; ++x) window.push_back(line[inside(0, x)]);
        }
      }
      pixels[(row - stored_rows.begin) * width + column] = conditional_median(window, steps_.median_multiplier);
    }
  }
}

void LineIntegrals::read_binned(int64_t view, Range rows, std::span<float> pixels) const {
  const Size3& bin = steps_.binning;
  const Range stored_rows{binned_[1].begin + rows.begin * bin[1], binned_[1].begin + rows.end * bin[1]};
  const int64_t first_view = binned_[2].begin + view * bin[2];
  if (!resamples()) return stored_.read(first_view, stored_rows, pixels);

  const int64_t width = stored_.grid().size[0], columns = grid_.size[0];
  std::vector<float> stored(stored_rows.size() * width);
  std::vector<double> sums(pixels.size());
  for (int64_t stored_view = first_view; stored_view < first_view + bin[2]; ++stored_view) {
    read_denoised(stored_view, stored_rows, stored);
    for (int64_t row = 0; row < stored_rows.size(); ++row) {
      double* line = &sums[row / bin[1] * columns];
      const auto add = [&](auto step) {
        const float* source = &stored[row * width + binned_[0].begin];
        for (int64_t column = 0; column < columns; ++column)
          for (int64_t x = 0; x < step; ++x) line[column] += source[column * step + x];
      };
      // A step that is known here lets the usual cases vectorise.
      bin[0] == 1   ? add(std::integral_constant<int64_t, 1>())
      : bin[0] == 2 ? add(std::integral_constant<int64_t, 2>())
                    : add(bin[0]);
    }
  }
  const auto count = static_cast<double>(bin[0] * bin[1] * bin[2]);
  const bool rounds = rounds_bins();
  std::ranges::transform(sums, pixels.begin(), [&](double sum) { return bin_mean(sum, count, rounds); });
}

bool LineIntegrals::rounds_bins() const {
  return values_ != StoredValues::reals && values_ != StoredValues::transmissions && steps_.binning != Size3{1, 1, 1};
}

Logarithm LineIntegrals::logarithm_for(double beam) const {
  if (values_ == StoredValues::transmissions) return {};
  const double dark = steps_.dark.value_or(0);
  beam = values_ == StoredValues::counts ? std::max(beam - dark, 1.0) : beam - dark;
  // Reals may be on any scale, on which one count means nothing.
  const double least = values_ == StoredValues::reals ? std::min(1.0, beam / brightest_count) : 1;
  return {static_cast<float>(dark), static_cast<float>(beam), static_cast<float>(least),
          values_ == StoredValues::wide_counts};
}

float LineIntegrals::zinger_excess() const {
  return static_cast<float>(steps_.zingers * (open_beam() - steps_.dark.value_or(0)));
}

bool LineIntegrals::describe(ViewCorrection& correction) const {
  correction.stored = stored_.grid().size;
  correction.first = {binned_[0].begin, binned_[1].begin, binned_[2].begin};
  correction.bin = steps_.binning;
  correction.size = grid_.size;
  correction.rounds = rounds_bins();
  if (takes_logarithm()) correction.logarithm = logarithm_for(open_beam());
  correction.drift = drift_;
  correction.polynomial = steps_.water_polynomial;
  return !needs_whole_view() && steps_.median_radius == Size3{} && steps_.binning[2] == 1;
}

void LineIntegrals::integrate(int64_t view, double beam, std::span<float> pixels) const {
  if (takes_logarithm()) cpu::take_logarithm(logarithm_for(beam), pixels);
  if (!drift_.empty())
    for (const float drift = drift_[view]; float& pixel : pixels) pixel -= drift;
  if (!steps_.delta_beta) cpu::apply_polynomial(steps_.water_polynomial, pixels);
}

void LineIntegrals::read(int64_t view, Range rows, std::span<float> pixels) const {
  const int64_t columns = grid_.size[0];
  if (!needs_whole_view()) {
    if (!resamples() && !takes_logarithm()) {
      read_binned(view, rows, pixels);
      return integrate(view, 0, pixels);
    }
    for (const Range part : split(rows, cached_rows(stored_.grid().size[0] * steps_.binning[1]))) {
      const std::span some = pixels.subspan((part.begin - rows.begin) * columns, part.size() * columns);
      read_binned(view, part, some);
      integrate(view, open_beam(), some);
    }
    return;
  }
  std::vector<float> whole(columns * grid_.size[1]);
  read_binned(view, {0, grid_.size[1]}, whole);
  if (steps_.scatter) subtract_scatter(*steps_.scatter, whole);
  const double beam = estimates_open_beam() ? estimate_open_beam(whole).value_or(0) : open_beam();
  if (beam == 0)
    throw InputError("view {} of {} has no level common enough to be the open beam; give --i0 a value", view, name_);
  std::copy_n(whole.begin() + rows.begin * columns, pixels.size(), pixels.begin());
  integrate(view, beam, pixels);
}

}  // namespace twinvox::ct
