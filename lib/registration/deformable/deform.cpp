#include "registration/deformable/deform.h"

#include "backend/require_within.h"
#include "registration/deformable/figures.h"
#include "registration/resample/fields.h"

namespace twinvox::registration {
namespace {

/// Steps of a Pyramid from one level to the next, whose voxels are twice as large.
constexpr int octave = 2;
constexpr double knot_voxels = 4;
/// A level with fewer voxels across takes no time to speak of.
constexpr double quick_voxels = 56;
/// Below this smoothness, the finest level has knots at every other voxel.
constexpr double finer_knots_smoothness = 0.5;

/// The squared second differences of a level over its squared first ones: 3 for noise, about 1 for sharp edges, and a
/// quarter as much for each doubling of their width.
double sharpness_of(const PyramidLevel& level) {
  constexpr int64_t tried_per_axis = 40;
  const Int3 size = as_int3(level.grid.size), stored = padded(size);
  Vec3 first, second;
  for (const int z : spread_over(size.z, tried_per_axis)) {
    for (const int y : spread_over(size.y, tried_per_axis)) {
      for (const int x : spread_over(size.x, tried_per_axis)) {
        const int64_t offset = offset_of({x + spline_padding, y + spline_padding, z + spline_padding}, stored);
        const double weight = level.trust.empty() ? 1 : level.trust.data()[offset];
        const float* value = level.values.data() + offset;
        for (int axis = 0; axis < 3; ++axis) {
          const double ahead = value[stride_of(axis, stored)] - *value,
                       behind = *value - value[-stride_of(axis, stored)];
          first[axis] += weight * (ahead * ahead + behind * behind) / 2;
          second[axis] += weight * (ahead - behind) * (ahead - behind);
        }
      }
    }
  }
  return std::cbrt(second.x / first.x * second.y / first.y * second.z / first.z);
}

class Deformer {
 public:
  Deformer(Pyramid& fixed, Pyramid& moving, const Affine& linear, double smoothness, const Context& context)
      : fixed_(fixed),
        moving_(moving),
        linear_(linear),
        smoothness_(smoothness),
        context_(context),
        loops_(context.backend.loops("deforming")) {
    // Voxels across what counts of the fixed image. The most bounds the memory, and does not depend on the machine.
    constexpr double most_voxels = 340, fewest_last_voxels = 40, fewest_voxels = 11;
    // Voxels that are much finer than the detail only let the deformation follow noise.
    constexpr double least_sharpness = 0.22;
    size_mm_ = std::cbrt(static_cast<double>(samples_in(fixed.statistics().bounds)) *
                         std::abs(determinant(fixed.grid().steps())));
    const double sharpness = std::max(sharpness_of(fixed.level(0)), sharpness_of(moving.level(0)));
    while (sharpness * std::exp2(finest_) < least_sharpness && across(finest_ + octave) >= fewest_last_voxels)
      finest_ += octave;
    while (across(finest_) > most_voxels) ++finest_;
    coarsest_ = finest_;
    while (across(coarsest_ + octave) >= fewest_voxels) coarsest_ += octave;
  }

  /// The contrast is the same if correlation explains most of the detail. Otherwise it differs if some edges run
  /// opposite ways, which show once the images are aligned by self-similarity.
  Contrast find_contrast() {
    constexpr double convincing_correlation = 0.75, most_negative_share = 0.01;
    if (after_rough_fit(Contrast::same).positive > convincing_correlation) return Contrast::same;
    const auto [positive, negative] = after_rough_fit(Contrast::different);
    return negative > most_negative_share * positive ? Contrast::different : Contrast::same;
  }

  DeformationFit fit(Contrast contrast) {
    DeformationFit fit = start(contrast);
    require_memory(finest_, Deformation(fixed_.grid(), linear_, knot_mm(finest_)), fit.contrast);
    for (int step = coarsest_; step >= finest_; step -= octave) {
      // The overlap that a second round starts from may differ much.
      for (int round = 0; round < (step > finest_ && across(step) < quick_voxels ? 2 : 1); ++round) {
        LevelFit level = open(step, fit);
        level.improve(fit.contrast, stiffness_at(step), iterations_at(step));
        if (step == finest_) fit.similarity = similarity_of(level.correlations());
      }
    }
    unfold(fit);
    fit.size_mm = size_mm_;
    fit.landmarks = landmarks_of(*fit.field, linear_, fixed_, fixed_.level(std::max(finest_, coarsest_ - octave)));
    return fit;
  }

 private:
  DeformationFit start(Contrast contrast) const {
    return {Deformation(fixed_.grid(), linear_, knot_voxels * fixed_.voxel_mm(coarsest_)), contrast,
            fixed_.voxel_mm(finest_)};
  }
  /// Fits the two coarsest levels, and measures at the next.
  Correlations after_rough_fit(Contrast contrast) {
    constexpr int iterations = 30;
    DeformationFit rough = start(contrast);
    const int last = std::max(finest_, coarsest_ - 2 * octave);
    for (int step = coarsest_; step > last || step == coarsest_; step -= octave)
      open(step, rough).improve(contrast, stiffness_at(step), iterations);
    return open(last, rough).correlations();
  }
  static double similarity_of(const Correlations& found) { return found.positive + found.negative; }

  double across(int step) const { return size_mm_ / fixed_.voxel_mm(step); }
  bool has_finer_knots(int step) const { return step == finest_ && smoothness_ < finer_knots_smoothness; }
  double knot_mm(int step) const { return knot_voxels * fixed_.voxel_mm(step) / (has_finer_knots(step) ? 2 : 1); }
  int iterations_at(int step) const {
    constexpr int finest = 20, fine = 40, coarse = 60;  // Each level takes eight times as long as the one before.
    return step > finest_ + octave || across(step) < quick_voxels / 2 ? coarse
           : step > finest_ || has_finer_knots(step)                  ? fine
                                                                      : finest;
  }

  Stiffness stiffness_at(int step) const {
    // A little resistance to stretching keeps corners without detail from swinging out.
    constexpr double stretching = 0.005, folding = 50;
    // Each coarser level is half as stiff, so that it follows what the next one would not reach.
    return {smoothness_ * std::exp2((finest_ - step) / octave), stretching * smoothness_, folding};
  }

  LevelBoxes boxes_for(int step, const Deformation& deformation) const {
    constexpr int slack_voxels = 6;
    return {fixed_, moving_, deformation, fixed_.voxel_mm(step), slack_voxels};
  }

  void require_memory(int step, const Deformation& deformation, Contrast contrast) const {
    const int64_t bytes = LevelFit::bytes(boxes_for(step, deformation), deformation, contrast);
    // On a GPU, each image passes through on its way to the lattice.
    const int64_t passing = std::max(pyramid_bytes(fixed_.grid(), fixed_.voxel_mm(step), false),
                                     pyramid_bytes(moving_.grid(), fixed_.voxel_mm(step), false));
    require_within(context_.limits, loops_.is_on_host() ? Memory{.host = bytes} : Memory{.device = bytes + passing},
                   "the images and the deformation");
  }

  LevelFit open(int step, DeformationFit& fit) {
    while (fit.deformation.knots().spacing.x > 1.5 * knot_mm(step)) fit.deformation.refine();
    require_memory(step, fit.deformation, fit.contrast);
    {
      const HostWork work(context_.monitor);
      fixed_.level(step), moving_.level(step);
    }
    LevelFit level(loops_, boxes_for(step, fit.deformation), fixed_.level(step), moving_.level(step), fit.deformation);
    if (level.has_overlap()) return level;
    throw InputError("{} and {} have no overlap to deform, within their masks if they have any; check the masks",
                     fixed_.name(), moving_.name());
  }

  /// The penalty makes folds rare, but cannot rule them out. So they are counted in the field itself.
  void unfold(DeformationFit& fit) {
    constexpr int most_refits = 3;
    constexpr double folding_growth = 8, bending_growth = 2;
    Stiffness stiffness = stiffness_at(finest_);
    for (int attempt = 0;; ++attempt) {
      {
        const HostWork work(context_.monitor);
        fit.field = fit.deformation.field();
        if (count_folds(*fit.field, determinant(linear_.matrix)) == 0) return;
        fit.field.reset();
      }
      if (attempt < most_refits) {
        stiffness.folding *= folding_growth;
        stiffness.bending *= bending_growth;
        open(finest_, fit).improve(fit.contrast, stiffness, iterations_at(finest_));
      } else {
        // This ends at the affine transform, if not before.
        fit.was_smoothed = true;
        fit.deformation.smooth();
        for (float& value : fit.deformation.coefficients) value *= 1 - 0.05F * (attempt - most_refits);
      }
    }
  }

  Pyramid &fixed_, &moving_;
  Affine linear_;
  double smoothness_;
  const Context& context_;
  Loops& loops_;
  double size_mm_;
  int finest_ = 0, coarsest_ = 0;
};

}  // namespace

DeformationFit deform(Pyramid& fixed, Pyramid& moving, const Affine& linear, const DeformationSettings& settings,
                      const Context& context) {
  const Stopwatch clock;
  Deformer deformer(fixed, moving, linear, settings.smoothness, context);
  DeformationFit fit =
      deformer.fit(settings.contrast == Contrast::unknown ? deformer.find_contrast() : settings.contrast);
  context.monitor.add_seconds("deform", clock.seconds());
  return fit;
}

}  // namespace twinvox::registration
