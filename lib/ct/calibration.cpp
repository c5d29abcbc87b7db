#include "ct/calibration.h"

#include "core/error.h"
#include "core/parallel.h"
#include "ct/orbit.h"

namespace twinvox::ct {
namespace {

constexpr int blur_reach = 3;
constexpr int jackknife_parts = 8;
constexpr int64_t least_rows_for_roll = 16;

/// A reduced copy of the scan, smoothed so that interpolation errs alike wherever a ray falls.
class ReducedScan {
 public:
  explicit ReducedScan(const ViewSource& views) : grid_(views.grid()) {
    const Size3 bin{divide_up(grid_.size[0], 1024), divide_up(grid_.size[1], 96), divide_up(grid_.size[2], 400)};
    grid_.origin = grid_.position(0.5 * to_vector({bin[0] - 1, bin[1] - 1, 0}));
    for (int axis = 0; axis < 2; ++axis) {
      grid_.size[axis] /= bin[axis];
      grid_.spacing[axis] *= static_cast<double>(bin[axis]);
    }
    for (int64_t view = 0; view < grid_.size[2]; view += bin[2]) kept_.push_back(view);
    values_.resize(kept_.size() * grid_.size[0] * grid_.size[1]);
    parallel_for(std::ssize(kept_), [&](int64_t slot) { load(views, bin, slot); });
  }

  const Grid& grid() const { return grid_; }
  const std::vector<int64_t>& kept() const { return kept_; }

  /// From the world to a pixel of this copy.
  PixelMap map_of(const View& view) const {
    const PixelMap matrix = view.matrix();
    const Linear u = matrix.u + -grid_.origin.x * matrix.w, v = matrix.v + -grid_.origin.y * matrix.w;
    const Vec3 across = grid_.step(0), down = grid_.step(1);
    const double area = cross(across, down).z;
    return {down.y / area * u + -down.x / area * v, across.x / area * v + -across.y / area * u, matrix.w};
  }

  bool sees(const PixelMap& map, const Vec3& point, double margin) const {
    const double w = map.w(point), column = map.u(point) / w, row = map.v(point) / w;
    const Vec3 size = to_vector(grid_.size);
    const double rim = grid_.size[1] >= least_rows_for_roll ? margin : -0.5;
    return column >= margin && column <= size.x - 1 - margin && row >= rim && row <= size.y - 1 - rim;
  }

  double at(int slot, const PixelMap& map, const Vec3& point) const {
    const int64_t width = grid_.size[0], height = grid_.size[1];
    const double scale = 1 / map.w(point);
    const double column = std::clamp(map.u(point) * scale, 0.0, static_cast<double>(width) - 1.001);
    const double row = std::clamp(map.v(point) * scale, 0.0, static_cast<double>(height - 1));
    const auto x = static_cast<int64_t>(column), y = static_cast<int64_t>(row);
    const auto along = [&](int64_t line) {
      const float* pair = &values_[(slot * height + line) * width + x];
      return pair[0] + (column - static_cast<double>(x)) * (pair[1] - pair[0]);
    };
    const double upper = along(y);
    return upper + (row - static_cast<double>(y)) * (along(std::min(y + 1, height - 1)) - upper);
  }

 private:
  void load(const ViewSource& views, const Size3& bin, int64_t slot) {
    const int64_t full_width = views.grid().size[0], width = grid_.size[0], height = grid_.size[1];
    std::vector<float> band(full_width * bin[1]), line(width), across(width * height);
    std::array<float, blur_reach + 1> kernel{};
    for (int k = 0; k <= blur_reach; ++k) kernel[k] = static_cast<float>(k == 0 ? 0.5 : std::exp(-k * k / 2.9));
    for (int64_t row = 0; row < height; ++row) {
      views.read(kept_[slot], {row * bin[1], (row + 1) * bin[1]}, band);
      std::ranges::fill(line, 0);
      for (int64_t y = 0; y < bin[1]; ++y)
        for (int64_t x = 0; x < width * bin[0]; ++x) line[x / bin[0]] += band[y * full_width + x];
      float* blurred = &across[row * width];
      for (int64_t x = 0; x < width; ++x)
        for (int k = 0; k <= blur_reach; ++k)
          blurred[x] += kernel[k] * (line[std::min(x + k, width - 1)] + line[std::max<int64_t>(x - k, 0)]);
    }
    for (int64_t row = 0; row < height; ++row) {
      float* blurred = &values_[(slot * height + row) * width];
      for (int k = 0; k <= blur_reach; ++k) {
        const int64_t above = std::max<int64_t>(row - k, 0) * width, below = std::min(row + k, height - 1) * width;
        for (int64_t x = 0; x < width; ++x) blurred[x] += kernel[k] * (across[above + x] + across[below + x]);
      }
    }
  }

  Grid grid_;
  std::vector<int64_t> kept_;
  std::vector<float> values_;
};

/// A ray of one view, and the two views between which it is measured again from its other end.
/// What is compared is the slope across it, which is nearly blind to uneven lighting and to a drifting tube.
struct OppositeRays {
  Vec3 point;  ///< Where it passes the axis.
  Vec3 aside;  ///< Half the baseline of the slope.
  int view = 0, before = 0, after = 0;
  double fraction = 0;
  double doubt = 0;  ///< The squared difference that is no surprise.
};

struct Mismatch {
  double difference = 0, energy = 0;

  /// 0 if opposite rays agree, and 1 if they are unrelated.
  double ratio() const { return energy > 0 ? difference / energy : 1; }
};
using PartMismatches = std::array<Mismatch, jackknife_parts>;

double mismatch_without(const PartMismatches& parts, int left_out = -1) {
  Mismatch sum;
  for (int part = 0; part < jackknife_parts; ++part)
    if (part != left_out) sum = {sum.difference + parts[part].difference, sum.energy + parts[part].energy};
  return sum.ratio();
}

class AxisSearch {
 public:
  AxisSearch(const Geometry& rough, const ReducedScan& scan) : scan_(scan) {
    for (const int64_t view : scan.kept()) {
      angles_.push_back(rough.views[view].source_angle());
      order_.emplace_back(angles_.back(), static_cast<int>(rough_.views.size()));
      rough_.views.push_back(rough.views[view]);
    }
    std::ranges::sort(order_);
  }

  Calibration rough_fit() const {
    Calibration found{.change = scan_offsets(), .fits_roll = scan_.grid().size[1] >= least_rows_for_roll};
    return refined(found, 1.5, 20'000);
  }

  Calibration refined(Calibration found, double pixels, int64_t rays) const {
    const Grid& grid = scan_.grid();
    // A step in roll moves the outer rows as far as a step in offset.
    const double half_height = 0.5 * static_cast<double>(grid.size[1]) * grid.spacing.y;
    const double step = pixels * grid.spacing.x;
    refine({step, found.fits_roll ? degrees(step / half_height) : 0}, rays, found);
    return found;
  }

  /// Fits both, then the offset alone.
  Calibration fine_fit(const Calibration& start) const {
    Calibration found = refined(start, 0.7, 300'000);
    const double roll_deviation = found.deviation.roll;
    refine({0.5 * scan_.grid().spacing.x, 0}, 100'000, found);
    found.deviation.roll = roll_deviation;
    return found;
  }

 private:
  std::vector<PixelMap> maps_under(const Misalignment& change) const {
    std::vector<PixelMap> maps;
    for (const View& view : corrected(rough_, change).views) maps.push_back(scan_.map_of(view));
    return maps;
  }

  /// Finds the views on both sides of an angle. The scan's end may be overshot by a step, as a half turn needs.
  bool bracket(double angle, OppositeRays& rays) const {
    const auto count = std::ssize(order_);
    const int64_t next = std::ranges::lower_bound(order_, std::pair(angle, 0)) - order_.begin();
    for (const int64_t shift : {0, -1, 1}) {
      const auto& [from, before] = order_[(next + shift + 2 * count - 1) % count];
      const auto& [to, after] = order_[(next + shift + count) % count];
      const double gap = wrap(to - from), fraction = std::remainder(angle - from, 2 * pi) / gap;
      if (gap < 1e-9 || gap > 6 * pi / static_cast<double>(count) || std::abs(fraction - 0.5) > 1.501) continue;
      rays.before = before, rays.after = after, rays.fraction = fraction;
      return true;
    }
    return false;
  }

  /// Rays spread evenly over the strip that is measured twice. They fall anywhere between pixels, so that the
  /// smoothing of noise by interpolation favours no offset.
  std::vector<OppositeRays> draw(const Misalignment& change, int64_t wanted, double margin) const {
    const Grid& grid = scan_.grid();
    const Geometry geometry = corrected(rough_, change);
    const std::vector<PixelMap> maps = maps_under(change);
    const View& pose = geometry.views.front();
    const Vec3 last = to_vector(grid.size) - Vec3{1, 1, 1};
    const double low = pose.untilted(column_position(grid, 0)), high = pose.untilted(column_position(grid, last.x));
    const double reach = std::min(std::abs(low), std::abs(high));
    std::vector<OppositeRays> drawn;
    if (low * high >= 0 || reach < 0.03 * std::abs(high - low)) return drawn;
    for (int64_t index = 0; index < 24 * wanted && std::ssize(drawn) < wanted; ++index) {
      const auto spread = [&](double step) { return wrap(0.5 + static_cast<double>(index) * step, 1); };
      OppositeRays rays{.view = static_cast<int>(spread(0.8191725133961645) * static_cast<double>(maps.size()))};
      const View& view = geometry.views[rays.view];
      const double angle = angles_[rays.view], position = reach * (2 * spread(0.6710436067037893) - 1);
      const double fan = view.parallel() ? 0 : view.fan_angle(position);
      if (!bracket(wrap(angle + pi - 2 * fan), rays)) continue;
      const double v = grid.position({last.x / 2, last.y * spread(0.5497004779019703), 0}).y + view.offset_y;
      const double y = view.parallel() ? v : view.source_y + (v - view.source_y) * view.sid / view.sdd;
      const double distance = position * std::cos(fan), upright = std::cos(radians(view.in_plane)) < 0 ? -1 : 1;
      rays.point = {distance * std::cos(angle - fan), upright * y, -distance * std::sin(angle - fan)};
      const double baseline = (1 + 4 * spread(0.4142135623730951)) * std::abs(high - low) / last.x;
      rays.aside = baseline * Vec3{std::cos(angle - fan), 0, -std::sin(angle - fan)};
      const auto sees = [&](int slot) {
        return scan_.sees(maps[slot], rays.point + rays.aside, margin) &&
               scan_.sees(maps[slot], rays.point - rays.aside, margin);
      };
      if (sees(rays.view) && sees(rays.before) && sees(rays.after)) drawn.push_back(rays);
    }
    if (std::ssize(drawn) < wanted / 16) drawn.clear();
    return drawn;
  }

  /// The slope at a point, as seen from each end of its ray.
  std::pair<double, double> slopes_at(const OppositeRays& rays, const std::vector<PixelMap>& maps,
                                      const Vec3& point) const {
    const auto slope = [&](int slot) {
      return scan_.at(slot, maps[slot], point + rays.aside) - scan_.at(slot, maps[slot], point - rays.aside);
    };
    const double before = slope(rays.before);
    return {slope(rays.view), before + rays.fraction * (slope(rays.after) - before)};
  }

  /// Off the central plane, opposite rays cross at the axis but part towards the object's rim. So a ray is doubted by
  /// as much as its slope changes over that height, on top of the scan's usual difference.
  void set_doubts(std::vector<OppositeRays>& drawn, const Misalignment& change, bool doubts_cone) const {
    const std::vector<PixelMap> maps = maps_under(change);
    const View& view = rough_.views.front();
    const double width = static_cast<double>(scan_.grid().size[0]) * scan_.grid().spacing.x;
    const double parting = view.parallel() || !doubts_cone ? 0 : 0.4 * width / view.sdd;
    double usual = 1e-30;
    for (OppositeRays& rays : drawn) {
      const Vec3 rise{0, parting * (rays.point.y - view.source_y), 0};
      const auto [here, there] = slopes_at(rays, maps, rays.point);
      const auto [here_above, there_above] = slopes_at(rays, maps, rays.point + rise);
      const auto [here_below, there_below] = slopes_at(rays, maps, rays.point - rise);
      rays.doubt = std::pow(here_above + there_above - here_below - there_below, 2);
      usual += (here - there) * (here - there) / static_cast<double>(drawn.size());
    }
    for (OppositeRays& rays : drawn) rays.doubt += 2 * usual;
  }

  /// With `robust`, differences past a ray's doubt count for less, as those of parts that moved should.
  PartMismatches measure(const std::vector<OppositeRays>& drawn, const Misalignment& change,
                         bool robust = false) const {
    const std::vector<PixelMap> maps = maps_under(change);
    PartMismatches parts;
    for (const OppositeRays& rays : drawn) {
      const auto [here, there] = slopes_at(rays, maps, rays.point);
      // Both ends of a ray fall into one part, which keeps the parts independent.
      const int first = std::min(rays.view, rays.before);
      Mismatch& part = parts[int64_t{8} * first * jackknife_parts / std::ssize(maps) % jackknife_parts];
      const double square = (here - there) * (here - there);
      part.difference += robust ? std::log1p(square / rays.doubt) : square;
      // A fine fit keeps its rays, and dividing by their energy would draw it towards edges.
      part.energy += robust ? 1 : here * here + there * there;
    }
    return parts;
  }

  Misalignment scan_offsets() const {
    const Grid& grid = scan_.grid();
    const int64_t reach = grid.size[0] / 4;
    const auto change_at = [&](int64_t index) {
      return Misalignment{static_cast<double>(index - reach) * grid.spacing.x};
    };
    std::vector<double> mismatches(2 * reach + 1);
    parallel_for(std::ssize(mismatches), [&](int64_t index) {
      mismatches[index] = mismatch_without(measure(draw(change_at(index), 2000, 1), change_at(index)));
    });
    return change_at(std::ranges::min_element(mismatches) - mismatches.begin());
  }

  /// Walks downhill on a 3 × 3 stencil, then goes to the lowest point of the quadratic through it.
  void refine(const Misalignment& step, int64_t rays, Calibration& found) const {
    const auto moved = [&](double x, double y) {
      return Misalignment{found.change.offset + x * step.offset, found.change.roll + y * step.roll};
    };
    std::vector<OppositeRays> drawn = draw(found.change, rays, 2.5);
    // The outer rows, which the cone disturbs most, are those that show the roll.
    set_doubts(drawn, found.change, step.roll == 0);
    std::array<PartMismatches, 9> stencil;
    for (int walk = 0;; ++walk) {
      parallel_for(9, [&](int64_t at) {
        const int64_t x = at % 3 - 1, y = at / 3 - 1;
        stencil[at] = measure(drawn, moved(static_cast<double>(x), static_cast<double>(y)), true);
      });
      const int best =
          std::ranges::min({4, 3, 5, 1, 7, 0, 2, 6, 8}, {}, [&](int at) { return mismatch_without(stencil[at]); });
      if (best == 4 || walk == 12) break;
      const int x = best % 3 - 1, y = best / 3 - 1;
      found.change = moved(x, y);
    }
    const Vec3 lowest = lowest_point(stencil, -1);
    Vec3 variance;
    for (int part = 0; part < jackknife_parts; ++part) {
      const Vec3 shift = lowest_point(stencil, part) - lowest;
      variance = variance + (1 - 1.0 / jackknife_parts) * Vec3{shift.x * shift.x, shift.y * shift.y};
    }
    found.change = moved(std::clamp(lowest.x, -1.0, 1.0), std::clamp(lowest.y, -1.0, 1.0));
    found.deviation = {step.offset * std::sqrt(variance.x), step.roll * std::sqrt(variance.y)};
    found.agreement = 1 - mismatch_without(measure(drawn, found.change));
  }

  /// In steps from the stencil's centre.
  static Vec3 lowest_point(const std::array<PartMismatches, 9>& stencil, int left_out) {
    const auto f = [&](int at) { return mismatch_without(stencil[at], left_out); };
    const double x = (f(5) - f(3)) / 2, y = (f(7) - f(1)) / 2, xy = (f(8) - f(6) - f(2) + f(0)) / 4;
    const double xx = std::max(f(5) + f(3) - 2 * f(4), 1e-12), yy = std::max(f(7) + f(1) - 2 * f(4), 1e-12);
    const double area = xx * yy - xy * xy;
    return area > 0 ? Vec3{(xy * y - yy * x) / area, (xy * x - xx * y) / area} : Vec3{-x / xx, -y / yy};
  }

  const ReducedScan& scan_;
  Geometry rough_;
  std::vector<double> angles_;
  std::vector<std::pair<double, int>> order_;
};

}  // namespace

Geometry corrected(Geometry geometry, const Misalignment& change) {
  for (View& view : geometry.views) {
    view.offset_x += change.offset;
    view.in_plane = wrap(view.in_plane + change.roll, 360);
  }
  return geometry;
}

void check_calibratable(const Geometry& geometry, const Grid& detector) {
  if (geometry.cylinder_radius != 0) throw InputError("calibration needs a flat detector; rebin the projections");
  if (detector.size[0] < 32 || detector.size[2] < 16) {
    throw InputError("calibration needs 32 columns and 16 views, and the projections measure {}; crop or bin less",
                     to_text(detector.size));
  }
  std::vector<double> angles(geometry.views.size());
  std::ranges::transform(geometry.views, angles.begin(), &View::source_angle);
  const double arc = Orbit(angles, 2 * pi).arc();
  if (arc * (1 + 1.01 / static_cast<double>(angles.size() - 1)) < pi) {
    throw InputError("calibration compares opposite rays, and an arc of {:.1f} degrees has none; it needs 180",
                     degrees(arc));
  }
}

Calibration calibrate(const Geometry& rough, const ViewSource& views) {
  check_calibratable(rough, views.grid());
  const ReducedScan scan(views);
  Geometry reversed = rough;
  for (View& view : reversed.views) view.gantry = wrap(-view.gantry, 360);
  const AxisSearch as_given(rough, scan), negated(reversed, scan);
  const Calibration forwards = as_given.rough_fit();
  Calibration backwards = negated.rough_fit();
  if (std::max(forwards.agreement, backwards.agreement) < 0.1) {
    throw InputError(
        "opposite rays agree for no position of the axis. Check the angles and the order of the files, and that the "
        "rough geometry puts the axis within a quarter of the detector's width of its place (see --neworigin)");
  }
  backwards.looks_reversed = 1 - backwards.agreement < 0.95 * (1 - forwards.agreement);
  return backwards.looks_reversed ? negated.fine_fit(backwards) : as_given.fine_fit(forwards);
}

}  // namespace twinvox::ct
