#include "dwi/pipeline/session.h"

#include <fmt/format.h>

#include <algorithm>

#include "core/error.h"
#include "dwi/acquisition/images.h"

namespace twinvox {
namespace {

int64_t weighted_in(const AcquiredSeries& series) {
  return std::ranges::count_if(series.scans, &Encoding::is_weighted);
}

/// Restates the phase encoding of a series that only serves the field along the axes of the session's grid.
void carry_to_grid(AcquiredSeries& series, const SeriesSource& session) {
  // Further off, the sideways part of a displacement of 10 mm exceeds 1 mm.
  constexpr double most_degrees = 6, least_coverage = 0.7;
  const Pose pose = session.pose_to(*series.image);
  const CentredGrid &own = series.image->grid(), &wanted = session.grid();
  const int own_axis = series.scans[0].axis;
  const Vec3 along = pose.matrix.rows[own_axis];
  const int axis = std::ranges::max({0, 1, 2}, {}, [&](int k) { return std::abs(along[k]); });
  if (const double degrees = std::acos(std::min(std::abs(along[axis]), 1.0)) * 180 / pi; degrees > most_degrees) {
    series.image->require_grid_of(
        session,
        fmt::format("Its phase encoding is {:.0f} degrees from that grid's nearest axis, and the limit is {:g}; "
                    "leave it out, or give a field with --field-in",
                    degrees, most_degrees));
  }
  std::vector<int64_t> some(std::min<int64_t>(wanted.voxels(), 10007));
  for (int64_t k = 0; k < std::ssize(some); ++k) some[k] = k * wanted.voxels() / std::ssize(some);
  const double smaller =
      std::min(1.0, own.voxels() * double{own.step(0)} * own.step(1) * own.step(2) /
                        (wanted.voxels() * double{wanted.step(0)} * wanted.step(1) * wanted.step(2)));
  if (covered_share(some, wanted, pose, own) < least_coverage * smaller)
    series.image->require_grid_of(session, "They lie too far apart to show the same field; check the headers");
  for (Encoding& scan : series.scans) {
    scan.axis = axis;
    scan.readout *= std::copysign(own.step(own_axis) / wanted.step(axis), along[axis]);
  }
  series.from_session = pose;
}

/// Warns of what the sidecars say differs between two series that are taken to show one head in one field.
void compare_sidecars(AcquiredSeries& series, const AcquiredSeries& first, bool compares_images, bool has_field,
                      Findings& findings) {
  const Protocol &own = series.protocol, &other = first.protocol;
  const auto warn = [&](const char* unlike, const std::string& text) {
    findings.warnings.push_back(series.image->name() + text);
    if (*unlike != '\0') series.unlike = unlike;
  };
  constexpr double same_echo_time_share = 0.02;  // Echo times this close count as one contrast.
  if (compares_images && own.echo_time && other.echo_time &&
      std::abs(*own.echo_time / *other.echo_time - 1) > same_echo_time_share) {
    warn("echo time",
         fmt::format(" has an echo time of {:g} s and {} of {:g} s. Their contrasts differ, which biases {}",
                     *own.echo_time, first.image->name(), *other.echo_time,
                     series.is_kept ? "the correction and fitted models" : "the field"));
  }
  if (own.shim.size() == other.shim.size() && own.shim != other.shim) {
    return warn("shim",
                fmt::format(" has another ShimSetting than {}, so their fields differ, and some distortion stays. "
                            "Correct the series of each shim apart, each with a reversed series of its own",
                            first.image->name()));
  }
  if (!has_field || !own.frequency_mhz || !other.frequency_mhz) return;
  const double hz = 1e6 * std::abs(*own.frequency_mhz - *other.frequency_mhz);
  const auto is_whole_khz = [](double mhz) { return std::abs(std::remainder(1e3 * mhz, 1.0)) < 1e-6; };
  const bool is_rounding = hz < 1001 && is_whole_khz(*own.frequency_mhz) && is_whole_khz(*other.frequency_mhz);
  // The fit takes half of the shift for movement, and half for a constant field.
  const Encoding& scan = first.scans[0];
  const double voxels = hz * std::abs(scan.readout) / 2;
  constexpr double harmless_voxels = 0.2;  // A smaller shift is not worth a warning.
  if (is_rounding || voxels < harmless_voxels) return;
  warn("", fmt::format(
               " has an ImagingFrequency {:.0f} Hz from that of {}. Unless the scanner only followed a drift of its "
               "magnet, the corrected head lies about {:.1f} mm off along the phase-encoding axis; register it before "
               "you overlay it on other images",
               hz, first.image->name(), voxels * first.image->grid().step(scan.axis)));
}

}  // namespace

void warn_of_zero_filling(const Protocol& protocol, const std::string& name, Findings& findings) {
  constexpr double harmless = 1.2;
  if (protocol.zero_filling <= harmless) return;
  findings.warn(
      "the scanner interpolated {} to {:.2g} times its acquired matrix, so denoising and the removal of ringing leave "
      "much behind; export it without interpolation if you can",
      name, protocol.zero_filling);
}

std::optional<int64_t> AcquiredSeries::first_unweighted() const {
  const auto first = std::ranges::find_if_not(scans, &Encoding::is_weighted);
  return first == scans.end() ? std::nullopt : std::optional(first - scans.begin());
}

DwiSession::DwiSession(std::vector<AcquiredSeries> series, size_t field_only, bool is_field_given, Findings findings)
    : findings_(std::move(findings)), series_(std::move(series)) {
  choose_kept(field_only);
  place_series();
  choose_field_origin(is_field_given);
  compare_series();
}

void DwiSession::choose_kept(size_t field_only) {
  const std::span<AcquiredSeries> eligible = std::span(series_).first(series_.size() - field_only);
  const int64_t most = weighted_in(*std::ranges::max_element(eligible, {}, weighted_in));
  if (most == 0) {
    throw InputError("no series has a b-value above {:g}; put {}.bval and .bvec beside the image, with values in s/mm²",
                     max_unweighted_b, series_.front().stem);
  }
  for (AcquiredSeries& series : eligible)
    series.is_kept = weighted_in(series) >= std::min(most, fewest_kept_directions);
  std::ranges::stable_partition(series_, &AcquiredSeries::is_kept);
  const auto fixes_position = [](const AcquiredSeries& series) { return series.is_kept && series.first_unweighted(); };
  reference_ = std::ranges::find_if(series_, fixes_position) - series_.begin();
  if (reference_ == series_.size()) {
    throw InputError("{} has no b=0 volume (b up to {:g}); add one to it, or use 'twinvox eddy --dwi_only'",
                     series_.front().image->name(), max_unweighted_b);
  }
}

void DwiSession::place_series() {
  const SeriesSource& grid = first();
  for (AcquiredSeries& series : series_) {
    if (series.image->has_grid_of(grid)) continue;
    if (series.is_kept) {
      series.image->require_grid_of(
          grid,
          "Correct each in a run of its own; there, name the other last and add --field-only 1 if it is reversed");
    }
    carry_to_grid(series, grid);
    findings_.notes.push_back(series.image->name() + ": on another grid, and placed by its header");
  }
}

void DwiSession::choose_field_origin(bool is_given) {
  const auto has_opposite = [&](const AcquiredSeries& first, bool among_all) {
    return first.first_unweighted() && std::ranges::any_of(series_, [&](const AcquiredSeries& other) {
             return (among_all || !other.is_kept) && !other.is_encoded_like(first) && other.first_unweighted();
           });
  };
  const auto is_in_own_pair = [&](const AcquiredSeries& series) {
    return !series.is_kept && has_opposite(series, false);
  };
  field_origin_ = is_given                                       ? FieldOrigin::given
                  : std::ranges::any_of(series_, is_in_own_pair) ? FieldOrigin::own_pair
                  : has_opposite(series_[reference_], true)      ? FieldOrigin::all_series
                                                                 : FieldOrigin::none;
  findings_.corrects_first_release |= field_origin_ == FieldOrigin::own_pair;
}

void DwiSession::compare_series() {
  const AcquiredSeries& first = series_[reference_];
  const AcquiredSeries* first_of_pair = nullptr;
  slice_groups_ = first.slice_groups;
  for (AcquiredSeries& series : series_) {
    const auto warn = [&](const std::string& text) { findings_.warnings.push_back(series.image->name() + text); };
    if (!series.is_kept && !(has_field() && series.first_unweighted())) {
      warn(series.first_unweighted()
               ? fmt::format(" is not used: it can only serve the field, and has the phase encoding of "
                             "{}. If it is the reversed one, correct its sidecar or give --pe",
                             first.image->name())
               : " is not used: it can only serve the field, and has no b=0 volume");
      continue;
    }
    if (!has_field() && !series.is_encoded_like(first)) {
      throw InputError("{} is encoded otherwise than {}, and has no b=0 volume to show the difference; add one",
                       series.image->name(), first.image->name());
    }
    const bool is_in_pair = !series.is_kept && field_origin_ == FieldOrigin::own_pair;
    const bool leads_pair = is_in_pair && first_of_pair == nullptr;
    compare_sidecars(series, is_in_pair && !leads_pair ? *first_of_pair : first, !leads_pair, has_field(), findings_);
    if (leads_pair) first_of_pair = &series;
    if (!series.is_kept) {
      findings_.note("{}: used {} the field, and left out of the output", series.image->name(),
                     fits_field() ? "for" : "to check");
    } else if (series.slice_groups != slice_groups_ && !slice_groups_.empty()) {
      warn(fmt::format(" does not share the slice timing of {}, so none is used", first.image->name()));
      slice_groups_.clear();
    }
  }
  if (!has_field()) findings_.note("There is no reversed series, so susceptibility distortion stays");
}

std::vector<Encoding> DwiSession::scans() const {
  std::vector<Encoding> all;
  for (const AcquiredSeries& series : series_) {
    if (series.is_kept) all.insert(all.end(), series.scans.begin(), series.scans.end());
  }
  return all;
}

int64_t DwiSession::first_volume_of(size_t series) const {
  int64_t first = 0;
  for (size_t earlier = 0; earlier < series; ++earlier) first += series_[earlier].image->volumes();
  return first;
}

}  // namespace twinvox
