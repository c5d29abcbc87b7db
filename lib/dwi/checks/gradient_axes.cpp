#include "dwi/checks/gradient_axes.h"

#include "dwi/acquisition/images.h"
#include "dwi/checks/axis_changes.h"

namespace twinvox {

std::optional<std::string> check_gradient_axes(const TensorField& field, std::span<const std::uint8_t> head,
                                               const std::string& name) {
  constexpr float least_anisotropy = 0.25F, step_voxels = 2;
  // On measured brains the right table beats every other by 1.2. Without bundles of fibres none stands out.
  constexpr double clear_ratio = 1.05;
  // With fewer, chance alone can make that much. More add nothing.
  constexpr int64_t fewest_voxels = 1000, most_voxels = 30'000;
  const CentredGrid& grid = field.grid;
  std::vector<Float3> directions(grid.voxels());
  std::vector<int64_t> fibres;
  for (size_t k = 0; k < field.voxels.size(); ++k) {
    if (head[field.voxels[k]] == 0 || field.tensors[k].anisotropy() <= least_anisotropy) continue;
    directions[field.voxels[k]] = field.tensors[k].direction;
    fibres.push_back(field.voxels[k]);
  }
  if (std::ssize(fibres) < fewest_voxels) return std::nullopt;

  const std::vector<AxisChange> changes = axis_changes();
  const std::vector<int64_t> sampled = spread_over(std::ssize(fibres), most_voxels);
  const auto step_mm = static_cast<float>(step_voxels * std::cbrt(cell_volume(grid)));
  std::vector<double> coherence(changes.size());
  parallel_for(std::ssize(changes), [&](int64_t k) {
    double sum = 0;
    for (const int64_t place : sampled) {
      const Float3 own = directions[fibres[place]], start = grid.position(voxel_at(fibres[place], grid.size));
      for (const float way : {-step_mm, step_mm}) {
        const Float3 index = grid.index(start + way * narrowed(changes[k](widened(own))));
        if (grid.excess(index) < 0.5F)
          sum += std::pow(dot(own, directions[offset_of(grid.nearest(index), grid.size)]), 2);
      }
    }
    coherence[k] = sum;
  });
  const auto best = std::ranges::max_element(coherence);
  const auto is_close = [&](double other) { return clear_ratio * other >= *best; };
  if (best == coherence.begin() || std::ranges::count_if(coherence, is_close) > 1) return std::nullopt;
  return fmt::format(
      "the gradient table of {} seems to have negated or swapped axes, which leaves FA right and turns the fibres. "
      "They "
      "run on {:.0f}% better if the rows x, y, z of the bvecs become {}. Mend the table, and run again",
      name, 100 * (*best / coherence.front() - 1), changes[best - coherence.begin()].text());
}

}  // namespace twinvox
