#include "registration/deformable/self_similarity.h"

namespace twinvox::registration {
namespace {

Buffer<Descriptor> descriptors_of(Loops& loops, const float* values, Int3 size) {
  constexpr double patch_sigma_voxels = 0.6;
  constexpr double floor_share = 0.003;  // Of the mean distance in the whole image.
  const SeparableMap blur(loops, gaussian_maps(size, 1, patch_sigma_voxels));
  const int64_t voxels = size.product();
  const RoomyBuffer distances(loops, diagonals * voxels), scratch(loops, blur.scratch_floats());
  loops.for_each(size, SquareDifferences{size, values, distances.data()});
  for (int diagonal = 0; diagonal < diagonals; ++diagonal)
    blur.apply(distances.data() + diagonal * voxels, 1, scratch.data(), distances.data() + diagonal * voxels);
  const double mean = loops.sum(diagonals * voxels, Magnitude{distances.data()}) / (diagonals * voxels);
  Buffer<Descriptor> descriptors(loops, voxels);
  loops.for_each(size,
                 Describe{size, distances.data(), static_cast<float>(floor_share * mean + 1e-12), descriptors.data()});
  return descriptors;
}

}  // namespace

SelfSimilarity::SelfSimilarity(LevelPair& pair)
    : pair_(pair),
      fixed_(descriptors_of(pair.loops, pair.fixed.data(), pair.shifts.fixed_size)),
      moving_(descriptors_of(pair.loops, pair.moving.data(), pair.shifts.moving_size)),
      costs_(pair.loops, pair.voxels()) {}

double SelfSimilarity::evaluate() {
  // Makes a voxel pull about as hard as it does in local correlation.
  constexpr float scale = 2.5F / (Descriptor::used * 255 * 255);
  pair_.loops.for_each(pair_.shifts.fixed_size,
                       CompareDescriptors{pair_.shifts, fixed(), moving(), pair_.weights.data(), scale, costs_.data()});
  return scale * pair_.loops.sum(pair_.voxels(), Magnitude{costs_.data()});
}

}  // namespace twinvox::registration
