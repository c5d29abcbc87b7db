#include "registration/deformable/level_fit.h"

#include "core/text.h"
#include "registration/deformable/lbfgs.h"
#include "registration/deformable/local_correlation.h"
#include "registration/deformable/self_similarity.h"

namespace twinvox::registration {
namespace {

/// Adds to a vector over the knots a multiple of its own blur. Bending resists broad changes far less than fine ones,
/// so plain gradients would take very many steps to carry a movement into tissue without detail.
class BroadPreconditioner {
 public:
  BroadPreconditioner(Loops& loops, Int3 knots)
      : loops_(loops),
        length_(3 * knots.product()),
        to_coarse_(loops, maps_of(knots)),
        to_fine_(loops, transposed(maps_of(knots))),
        coarse_(loops, 3 * to_coarse_.outputs().product()),
        scratch_(loops, 3 * std::max(to_coarse_.scratch_floats(), to_fine_.scratch_floats())) {}

  /// `blurred` is scratch.
  void apply(float* vector, float* blurred) const {
    constexpr float gain = 100;  // Of the blur, which is an eighth of a constant vector.
    to_coarse_.apply(vector, 3, scratch_.data(), coarse_.data());
    to_fine_.apply(coarse_.data(), 3, scratch_.data(), blurred);
    loops_.for_each(length_, AddScaled{gain, blurred, vector});
  }

 private:
  static std::array<BandedMap, 3> maps_of(Int3 knots) { return gaussian_maps(knots, 2, 1.5); }

  Loops& loops_;
  int64_t length_;
  SeparableMap to_coarse_, to_fine_;
  RoomyBuffer coarse_, scratch_;
};

}  // namespace

LevelFit::LevelFit(Loops& loops, const LevelBoxes& boxes, const PyramidLevel& fixed, const PyramidLevel& moving,
                   Deformation& deformation)
    : loops_(loops),
      deformation_(deformation),
      voxel_mm_(boxes.fixed.spacing.x),
      pair_(loops, boxes, fixed, moving, deformation),
      knots_(as_int3(deformation.knots().size)),
      coefficients_(loops, 3 * knots_.product()),
      laplacians_(loops, knots_.product()),
      scratch_(loops, 3 * knots_.product()) {
  coefficients_.upload(transformed<float>(deformation.coefficients, [&](float mm) { return mm / voxel_mm_; }));
  pair_.shift(coefficients_.data());
  pair_.weigh();
}

int64_t LevelFit::bytes(const LevelBoxes& boxes, const Deformation& deformation, Contrast contrast) {
  // Floats. Every pair's correlation is measured, and describing the moving image takes eight while it lasts.
  constexpr int64_t for_fixed = 17, for_moving = 2, for_described = 12, for_knots = 3 * (lbfgs_vectors + 5);
  constexpr int64_t rounding_bytes = 8 * mebibyte;
  const int64_t moving_floats = for_moving + (contrast == Contrast::same ? 0 : for_described);
  return 4 * (for_fixed * boxes.fixed.samples() + moving_floats * boxes.moving.samples() +
              for_knots * deformation.knots().samples()) +
         rounding_bytes;
}

Correlations LevelFit::correlations() {
  pair_.shift(coefficients_.data());
  LocalCorrelation correlation(pair_);
  const auto mean_square = [&](bool is_negative) {
    pair_.shift(coefficients_.data());
    return correlation.mean_square(is_negative);
  };
  return {mean_square(false), mean_square(true)};
}

std::unique_ptr<Dissimilarity> LevelFit::dissimilarity(Contrast contrast) {
  if (contrast != Contrast::same) return std::make_unique<SelfSimilarity>(pair_);
  pair_.shift(coefficients_.data());
  return std::make_unique<LocalCorrelation>(pair_);
}

double LevelFit::evaluate(Dissimilarity& dissimilarity, const Stiffness& stiffness, const float* coefficients,
                          float* gradient) {
  constexpr float least_determinant = 0.3F;
  pair_.shift(coefficients);
  const double unlike = dissimilarity.evaluate();
  pair_.gather(gradient);

  const int64_t count = knots_.product();
  const double spacing = deformation_.knots().spacing.x / voxel_mm_;
  const RoughnessStencil stencil{knots_, {1, 1, 1}};
  float* const roughness = scratch_.data();
  loops_.for_each(3 * count, Fill{0, roughness});
  for (const int64_t first : {int64_t{0}, count, 2 * count}) {
    loops_.for_each(knots_, LaplacianOfKnots{stencil, coefficients + first, laplacians_.data()});
    loops_.for_each(knots_, AddRoughness{stencil, coefficients + first, laplacians_.data(), 0,
                                         static_cast<float>(stiffness.stretching * spacing),
                                         static_cast<float>(stiffness.bending / spacing), roughness + first});
  }
  loops_.for_each(3 * count, AddScaled{2, roughness, gradient});

  const FoldPenalty penalty{knots_, coefficients, static_cast<float>(1 / spacing), least_determinant};
  const double folds = loops_.sum(knots_, SumFolds{penalty})[0];
  if (folds > 0) loops_.for_each(knots_, AddFoldGradient{penalty, static_cast<float>(stiffness.folding), gradient});
  return unlike + loops_.sum(3 * count, Product{coefficients, roughness}) + stiffness.folding * folds;
}

std::pair<double, std::vector<float>> LevelFit::cost(Contrast contrast, const Stiffness& stiffness) {
  std::vector<float> gradient(3 * knots_.product());
  const RoomyBuffer held(loops_, std::ssize(gradient));
  const double value = evaluate(*dissimilarity(contrast), stiffness, coefficients_.data(), held.data());
  held.download(gradient);
  return {value, gradient};
}

void LevelFit::improve(Contrast contrast, const Stiffness& stiffness, int iterations) {
  constexpr double first_step_voxels = 0.3;
  const std::unique_ptr<Dissimilarity> measure = dissimilarity(contrast);
  const BroadPreconditioner preconditioner(loops_, knots_);
  minimise(loops_, [&](const float* at, float* gradient) { return evaluate(*measure, stiffness, at, gradient); },
           coefficients_.data(), 3 * knots_.product(),
           {iterations, [&](float* vector) { preconditioner.apply(vector, scratch_.data()); }, first_step_voxels});
  coefficients_.download(deformation_.coefficients);
  for (float& value : deformation_.coefficients) value *= voxel_mm_;
}

}  // namespace twinvox::registration
