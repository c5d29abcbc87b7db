#include "registration/resample/slice_extents.h"

#include <algorithm>
#include <cmath>
#include <optional>

#include "core/range.h"

namespace twinvox::registration {
namespace {

/// Programs round heights, each in its own way.
constexpr double same_height_mm = 0.15;
/// No scanner's slices are thicker.
constexpr double thickest_slice_mm = 10.5;
/// A gap that is so much wider than another has room for a slice.
constexpr double skipping_ratio = 1.8;

/// The distinct heights of one structure. Gap k lies between heights k and k + 1.
class Heights {
 public:
  explicit Heights(std::vector<double> all) {
    std::ranges::sort(all);
    for (const double height : all) {
      if (values_.empty() || height - values_.back() > same_height_mm / 3) values_.push_back(height);
    }
    for (int64_t at = 0; has_gap(at); ++at) narrowest_ = std::min(narrowest_, gap(at));
  }

  int64_t count() const { return std::ssize(values_); }
  double operator[](int64_t at) const { return values_[at]; }
  bool has_gap(int64_t at) const { return at >= 0 && at + 1 < count(); }
  double gap(int64_t at) const { return values_[at + 1] - values_[at]; }
  double narrowest() const { return narrowest_; }

  std::optional<int64_t> find(double height) const {
    const auto found = std::ranges::lower_bound(values_, height - same_height_mm);
    return found != values_.end() && *found < height + same_height_mm ? std::optional(found - values_.begin())
                                                                      : std::nullopt;
  }
  bool recurs(int64_t at) const {
    const auto is_like = [&](int64_t other) { return has_gap(other) && std::abs(gap(other) - gap(at)) < gap(at) / 20; };
    return is_like(at - 1) || is_like(at + 1);
  }
  bool stands_out(int64_t at) const {
    const auto is_near = [&](int64_t other) { return has_gap(other) && gap(at) < skipping_ratio * gap(other); };
    return count() > 2 && !is_near(at - 1) && !is_near(at + 1);
  }

 private:
  std::vector<double> values_;
  double narrowest_ = INFINITY;
};

/// Whether a gap leads from one slice to the very next.
bool is_step(const std::vector<Heights>& all, const Heights& own, int64_t at, double usual_mm) {
  if (own.gap(at) > std::max(thickest_slice_mm, 1.5 * usual_mm)) return false;
  bool is_divided = false, recurs_elsewhere = false;
  for (const Heights& other : all) {
    const std::optional<int64_t> below = other.find(own[at]), above = other.find(own[at + 1]);
    if (&other == &own || !below || !above) continue;
    is_divided |= *above > *below + 1;
    recurs_elsewhere |= *above == *below + 1 && other.recurs(*below);
  }
  if (is_divided) return own.recurs(at) && own.gap(at) < skipping_ratio * own.narrowest();
  return own.recurs(at) || recurs_elsewhere || !own.stands_out(at);
}

}  // namespace

std::vector<std::vector<SliceExtent>> slice_extents(std::vector<std::vector<double>> heights, double usual_mm) {
  std::vector<Heights> all;
  all.reserve(heights.size());
  for (std::vector<double>& own : heights) all.emplace_back(std::move(own));

  // The steps to each side of each slice, or zeros.
  std::vector<std::vector<std::pair<double, double>>> steps;
  for (const Heights& own : all) {
    auto& sides = steps.emplace_back(own.count());
    for (int64_t at = 0; own.has_gap(at); ++at) {
      if (is_step(all, own, at, usual_mm)) sides[at].second = sides[at + 1].first = own.gap(at);
    }
  }
  // A slice by itself is as thick as the nearest that has a neighbour.
  const auto thickness_at = [&](double height) {
    double nearest = INFINITY, thickness = usual_mm;
    for (size_t n = 0; n < all.size(); ++n) {
      for (int64_t at = 0; at < all[n].count(); ++at) {
        const double step = std::max(steps[n][at].first, steps[n][at].second), distance = std::abs(all[n][at] - height);
        if (step > 0 && distance < nearest) nearest = distance, thickness = step;
      }
    }
    return thickness;
  };

  std::vector<std::vector<SliceExtent>> extents(all.size());
  for (size_t n = 0; n < all.size(); ++n) {
    const Heights& own = all[n];
    for (int64_t at = 0; at < own.count(); ++at) {
      const auto [below, above] = steps[n][at];
      const double open = below + above > 0 ? below + above : thickness_at(own[at]);
      const auto reach = [&](double step, int64_t gap) {
        return (step > 0 ? step : own.has_gap(gap) ? std::min(open, own.gap(gap)) : open) / 2;
      };
      extents[n].push_back({own[at], own[at] - reach(below, at - 1), own[at] + reach(above, at)});
    }
  }
  return extents;
}

}  // namespace twinvox::registration
