#include "jobs/dwi_images.h"

#include "core/error.h"
#include "core/parallel.h"
#include "dwi/brain_mask.h"
#include "dwi/statistics.h"
#include "jobs/eddy_checks.h"
#include "jobs/field_levels.h"

namespace twinvox {
namespace {

/// Smaller differences between runs are as likely to be movement as gain.
constexpr double least_gain_step = 0.03;
/// Enough to even out the fibres, and few enough that the head has hardly moved.
constexpr size_t volumes_for_mask = 12;

int64_t joined_samples(const DwiSession& session) {
  return std::ssize(session.scans()) * session.header().lattice().voxels();
}

}  // namespace

DwiImages::DwiImages(const DwiSession& session, const FslImage* mask)
    : buffer_(joined_samples(session)),
      joined_(buffer_.data(), joined_samples(session)),
      unweighted_{.lattice = session.header().lattice()},
      places_(session.series().size()) {
  const std::vector<AcquiredSeries>& all = session.series();
  parallel_for(std::ranges::count_if(all, &AcquiredSeries::is_kept),
               [&](int64_t series) { all[series].image.read(samples_of(session, series)); });
  session.header().reorient(joined_);
  take_unweighted(session, session.reference());
  for (size_t series = 0; series < all.size(); ++series) {
    if (series != session.reference() && (all[series].is_kept || session.has_field())) take_unweighted(session, series);
  }
  unweighted_.samples = unweighted_samples_;
  equalise_gains(session);
  if (mask == nullptr) {
    draw_mask(session);
  } else {
    mask_ = read_mask(*mask, session.header());
  }
}

std::span<float> DwiImages::samples_of(const DwiSession& session, size_t kept_series) const {
  const int64_t voxels = unweighted_.lattice.voxels();
  return joined_.subspan(session.first_volume_of(kept_series) * voxels,
                         session.series()[kept_series].image.volumes() * voxels);
}

void DwiImages::take_unweighted(const DwiSession& session, size_t series) {
  const AcquiredSeries& acquired = session.series()[series];
  const Range leading = acquired.leading_unweighted();
  if (leading.empty()) return;
  const int64_t voxels = unweighted_.lattice.voxels();
  std::vector<float> own(acquired.is_kept ? 0 : acquired.image.volumes() * voxels);
  if (!acquired.is_kept) {
    acquired.image.read(own);
    session.header().reorient(own);
  }
  const std::span<const float> samples = acquired.is_kept ? samples_of(session, series) : std::span(own);
  const std::span<const float> first = samples.subspan(leading.begin * voxels, voxels);
  require_signal(first, fmt::format("volume {} of {}", leading.begin, acquired.image.name()));
  places_[series] = std::ssize(unweighted_.scans);
  for (int64_t n = leading.begin; n < leading.end; ++n) {
    // A series without a .bval may hold weighted volumes all the same.
    const std::span<const float> volume = samples.subspan(n * voxels, voxels);
    if (total_of(volume) < 0.8 * total_of(first)) break;
    unweighted_samples_.insert(unweighted_samples_.end(), volume.begin(), volume.end());
    unweighted_.scans.push_back(acquired.scans[n]);
  }
}

void DwiImages::equalise_gains(const DwiSession& session) {
  for (size_t series = 0; series < places_.size(); ++series) {
    if (!places_[series] || !session.series()[series].is_kept) continue;
    const double scale = total_of(unweighted_.volume(0)) / total_of(unweighted_.volume(*places_[series]));
    if (std::abs(scale - 1) < least_gain_step) continue;
    for (float& value : samples_of(session, series)) value *= static_cast<float>(scale);
    notes_.push_back(fmt::format("{}: multiplied by {:.4g}, to match the b=0 intensity of {}",
                                 session.series()[series].image.name(), scale,
                                 session.series()[session.reference()].image.name()));
  }
}

void DwiImages::draw_mask(const DwiSession& session) {
  const Lattice& lattice = unweighted_.lattice;
  const AcquiredSeries& reference = session.series()[session.reference()];
  std::vector<int64_t> volumes;
  for (int64_t n = 0; n < reference.image.volumes(); ++n) {
    if (reference.scans[n].is_weighted()) volumes.push_back(n);
  }
  std::ranges::stable_sort(volumes, {}, [&](int64_t n) { return std::abs(n - reference.leading_unweighted().begin); });
  std::vector<float> weighted(lattice.voxels());
  for (const int64_t n : std::span(volumes).first(std::min(volumes.size(), volumes_for_mask))) {
    const auto volume = samples_of(session, session.reference()).subspan(n * lattice.voxels(), lattice.voxels());
    std::ranges::transform(weighted, volume, weighted.begin(), std::plus());
  }
  const std::vector<std::uint8_t> brain = brain_mask(lattice, unweighted_.volume(0), weighted);
  if (brain.empty()) {
    throw InputError("no head shows in the weighted volumes of {}; check them, or give --mask", reference.image.name());
  }
  mask_ = dilated(brain, lattice, std::max(lattice.spacing.x, lattice.spacing.y));
}

}  // namespace twinvox
