#include "dwi/pipeline/session_images.h"

#include "core/error.h"
#include "core/parallel.h"
#include "core/text.h"
#include "dwi/acquisition/images.h"
#include "dwi/checks/image_checks.h"
#include "dwi/checks/input_checks.h"
#include "dwi/pipeline/brain_mask.h"
#include "dwi/topup/field_levels.h"
#include "numerics/statistics.h"

namespace twinvox {
namespace {

/// Smaller differences between runs are as likely to be movement as gain.
constexpr double least_gain_step = 0.03;
/// Enough to even out the fibres, and few enough that the head has hardly moved.
constexpr size_t volumes_for_mask = 12;

int64_t joined_samples(const DwiSession& session) { return std::ssize(session.scans()) * session.grid().voxels(); }

struct UnweightedVolumes {
  std::vector<int64_t> sound;  ///< The first, and up to two that follow it at once.
  std::vector<int64_t> dim;    ///< Said to be b=0, and far dimmer than the brightest.
};

/// Passes over volumes that lost signal, as a whole or in some slices, and over the higher of the low b-values.
UnweightedVolumes choose_unweighted(std::span<const Encoding> scans, std::span<const float> samples,
                                    const CentredGrid& grid) {
  constexpr double dim_share = 0.8, alike_b = 20;
  constexpr size_t most = 3;
  struct Candidate {
    int64_t volume;
    double total;
    size_t dark_slices;
  };
  const double lowest_b = std::ranges::min(scans, {}, &Encoding::b).b;
  std::vector<Candidate> candidates;
  for (int64_t n = 0; n < std::ssize(scans); ++n) {
    if (scans[n].is_weighted() || scans[n].b > lowest_b + alike_b) continue;
    const std::span<const float> volume = samples.subspan(n * grid.voxels(), grid.voxels());
    candidates.push_back({n, total_of(volume), dark_slices(volume, grid.size).size()});
  }
  const double brightest = std::max(std::ranges::max(candidates, {}, &Candidate::total).total, 0.0);
  UnweightedVolumes chosen;
  std::erase_if(candidates, [&](const Candidate& candidate) {
    const bool is_dim = brightest > 0 && candidate.total < dim_share * brightest;
    if (is_dim) chosen.dim.push_back(candidate.volume);
    return is_dim;
  });
  const size_t fewest = std::ranges::min(candidates, {}, &Candidate::dark_slices).dark_slices;
  for (const Candidate& candidate : candidates) {
    const bool follows = chosen.sound.empty() || candidate.volume == chosen.sound.back() + 1;
    if (candidate.dark_slices == fewest && follows && chosen.sound.size() < most)
      chosen.sound.push_back(candidate.volume);
  }
  return chosen;
}

/// Of the first volume over the second, in the slices where neither lost signal.
double gain_between(std::span<const float> first, std::span<const float> second, const CentredGrid& grid) {
  std::array totals{total_of(first), total_of(second)};
  std::vector<int64_t> dark;
  std::ranges::set_union(dark_slices(first, grid.size, second), dark_slices(second, grid.size, first),
                         std::back_inserter(dark));
  for (const int64_t z : dark) {
    totals[0] -= total_of(first.subspan(z * grid.slice_voxels(), grid.slice_voxels()));
    totals[1] -= total_of(second.subspan(z * grid.slice_voxels(), grid.slice_voxels()));
  }
  return totals[0] > 0 && totals[1] > 0 ? totals[0] / totals[1] : 1;
}

}  // namespace

DwiImages::DwiImages(const DwiSession& session, const SeriesSource* mask)
    : buffer_(joined_samples(session)),
      joined_(buffer_.data(), joined_samples(session)),
      unweighted_{.grid = session.grid()},
      choices_(session.series().size()) {
  const std::vector<AcquiredSeries>& all = session.series();
  parallel_for(std::ranges::count_if(all, &AcquiredSeries::is_kept),
               [&](int64_t series) { all[series].image->read(samples_of(session, series)); });
  session.first().reorient(joined_);
  for (size_t series = 0; series < all.size() && all[series].is_kept; ++series)
    mend(all[series], samples_of(session, series));
  take_unweighted(session, session.reference());
  for (size_t series = 0; series < all.size(); ++series) {
    if (series != session.reference() && (all[series].is_kept || session.has_field())) take_unweighted(session, series);
    if (all[series].is_kept && session.field_origin() == FieldOrigin::own_pair)
      first_fitted_ = std::ssize(unweighted_.scans);
  }
  unweighted_.samples = unweighted_samples_;
  equalise_gains(session);
  if (mask == nullptr) {
    draw_mask(session);
  } else {
    mask_ = read_mask(*mask, session.first());
  }
  check_coverage(session);
}

EncodedVolumes DwiImages::fitted() const {
  return {unweighted_.grid,
          unweighted_.samples.subspan(first_fitted_ * unweighted_.grid.voxels()),
          {unweighted_.scans.begin() + first_fitted_, unweighted_.scans.end()}};
}

std::span<float> DwiImages::samples_of(const DwiSession& session, size_t kept_series) const {
  const int64_t voxels = unweighted_.grid.voxels();
  return joined_.subspan(session.first_volume_of(kept_series) * voxels,
                         session.series()[kept_series].image->volumes() * voxels);
}

void DwiImages::mend(const AcquiredSeries& series, std::span<float> samples) {
  const std::vector<int> groups = shell_numbers(merge_small_shells(find_shells(series.scans, max_unweighted_b)));
  if (const auto warning = mend_wild_values(*series.image, samples, groups, [&] { return samples; }))
    findings_.warnings.push_back(*warning);
}

std::vector<float> DwiImages::read_on_grid(const AcquiredSeries& series) {
  const CentredGrid& grid = series.image->grid();
  std::vector<float> samples = series.image->read_like(*series.image);
  mend(series, samples);
  if (!series.from_session) return samples;
  const int64_t voxels = unweighted_.grid.voxels();
  std::vector<float> placed(series.image->volumes() * voxels);
  for (int64_t n = 0; n < series.image->volumes(); ++n) {
    if (series.scans[n].is_weighted()) continue;
    const std::span<const float> volume = std::span(samples).subspan(n * grid.voxels(), grid.voxels());
    std::ranges::copy(resampled(volume, grid, *series.from_session, unweighted_.grid), &placed[n * voxels]);
  }
  return placed;
}

void DwiImages::take_unweighted(const DwiSession& session, size_t series) {
  const AcquiredSeries& acquired = session.series()[series];
  const std::optional<int64_t> first = acquired.first_unweighted();
  if (!first) return;
  const CentredGrid& grid = unweighted_.grid;
  const std::vector<float> own = acquired.is_kept ? std::vector<float>() : read_on_grid(acquired);
  const std::span<const float> samples = acquired.is_kept ? samples_of(session, series) : std::span(own);
  const auto volume = [&](int64_t n) { return samples.subspan(n * grid.voxels(), grid.voxels()); };
  const auto [sound, dim] = choose_unweighted(acquired.scans, samples, grid);
  const std::string name = acquired.image->name();
  for (const int64_t n : {*first, sound.front()}) require_signal(volume(n), fmt::format("volume {} of {}", n, name));
  if (!acquired.has_b_values && !dim.empty()) {
    findings_.warn(
        "{} has no .bval, so it is left out of the output, but the brightness of {} is that of a weighted one; put its "
        ".bval and .bvec beside it",
        name, numbered_list("volume", dim));
  } else if (sound.front() != *first) {
    findings_.note("{}: b=0 volume {} stands in for volume {}, which is darker", name, sound.front(), *first);
  }
  // The estimation tells of a kept series' volumes, and mends them if it can, but not the field.
  const bool is_spoiled =
      !unweighted_samples_.empty() && acquired.scans[0].axis != 2 && session.fits_field() &&
      !dark_slices(volume(sound.front()), grid.size, std::span(unweighted_samples_).first(grid.voxels())).empty();
  if (is_spoiled) {
    findings_.warn("some slices of {} lost signal, which bends the field; give a series with a sound b=0 volume", name);
  }
  choices_[series] = {sound.front(), std::ssize(unweighted_.scans), is_spoiled};
  for (const int64_t n : sound) {
    std::ranges::copy(volume(n), std::back_inserter(unweighted_samples_));
    unweighted_.scans.push_back(acquired.scans[n]);
  }
}

void DwiImages::check_coverage(const DwiSession& session) {
  if (std::ranges::none_of(session.series(), [](const auto& series) { return series.from_session.has_value(); }))
    return;
  const std::vector<int64_t> brain = indices_where(std::ssize(mask_), [&](int64_t at) { return mask_[at] != 0; });
  for (size_t series = 0; series < choices_.size(); ++series) {
    const AcquiredSeries& acquired = session.series()[series];
    if (!choices_[series] || !acquired.from_session) continue;
    const double share = covered_share(brain, unweighted_.grid, *acquired.from_session, acquired.image->grid());
    constexpr double ample_coverage = 0.95;  // Of the brain; a missing edge is not worth a warning.
    if (share > ample_coverage) continue;
    findings_.warn("{} covers only {:.0f}% of the brain; beyond it the field is a guess, and may add distortion",
                   acquired.image->name(), 100 * share);
  }
}

double DwiImages::gain_by_shell(const DwiSession& session, size_t series) const {
  constexpr double same_b_share = 0.02;  // b-values this close give signals that can be compared.
  const double b = std::ranges::min(session.series()[series].scans, {}, &Encoding::b).b;
  const int64_t voxels = unweighted_.grid.voxels();
  std::array<std::vector<double>, 2> totals;
  for (const int side : {0, 1}) {
    const size_t own = side == 0 ? session.reference() : series;
    for (int64_t n = 0; n < session.series()[own].image->volumes(); ++n) {
      if (std::abs(session.series()[own].scans[n].b / b - 1) < same_b_share)
        totals[side].push_back(total_of(samples_of(session, own).subspan(n * voxels, voxels)));
    }
    if (std::ssize(totals[side]) < fewest_kept_directions || median(totals[side]) <= 0) return 1;
  }
  return median(totals[0]) / median(totals[1]);
}

void DwiImages::equalise_gains(const DwiSession& session) {
  for (size_t series = 0; series < choices_.size(); ++series) {
    const std::optional<Choice>& choice = choices_[series];
    if (!session.series()[series].is_kept) continue;
    const double scale = choice
                             ? gain_between(unweighted_.volume(0), unweighted_.volume(choice->place), unweighted_.grid)
                             : gain_by_shell(session, series);
    if (std::abs(scale - 1) < least_gain_step) continue;
    for (float& value : samples_of(session, series)) value *= static_cast<float>(scale);
    findings_.note("{}: multiplied by {:.4g}, to match the intensity of {}", session.series()[series].image->name(),
                   scale, session.series()[session.reference()].image->name());
  }
}

void DwiImages::draw_mask(const DwiSession& session) {
  const CentredGrid& grid = unweighted_.grid;
  const AcquiredSeries& reference = session.series()[session.reference()];
  auto volumes = indices_where(reference.image->volumes(), [&](int64_t n) { return reference.scans[n].is_weighted(); });
  const int64_t anchor = choices_[session.reference()].value().volume;
  std::ranges::stable_sort(volumes, {}, [&](int64_t n) { return std::abs(n - anchor); });
  std::vector<float> weighted(grid.voxels());
  for (const int64_t n : std::span(volumes).first(std::min(volumes.size(), volumes_for_mask))) {
    const auto volume = samples_of(session, session.reference()).subspan(n * grid.voxels(), grid.voxels());
    std::ranges::transform(weighted, volume, weighted.begin(), std::plus());
  }
  const std::vector<std::uint8_t> brain = brain_mask(grid, unweighted_.volume(0), weighted);
  if (brain.empty()) {
    throw InputError("no head shows in the weighted volumes of {}; check them, or give --mask",
                     reference.image->name());
  }
  mask_ = dilated(brain, grid, std::max(grid.spacing.x, grid.spacing.y));
}

}  // namespace twinvox
