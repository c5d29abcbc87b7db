#include "ct/fdk/value_sample.h"

#include <numeric>

#include "core/parallel.h"
#include "ct/fdk/reconstruct.h"

namespace twinvox::ct {
namespace {

/// Along each axis. The streaks of so few views only widen the range a little.
constexpr int64_t coarse_pixels = 128, coarse_voxels = 96, coarse_views = 64, scattered_voxels = 192;
/// A true slice reads all views, so it is chosen among those that need at most this many rows.
constexpr int64_t most_slice_rows = 32;

/// Some of the views, with blocks of pixels averaged.
class CoarseViews final : public Source {
 public:
  CoarseViews(const Source& views, std::vector<int64_t> chosen)
      : views_(views), chosen_(std::move(chosen)), grid_(views.grid()) {
    Vec3 first;
    for (int axis = 0; axis < 2; ++axis) {
      const int64_t size = grid_.size[axis];
      block_[axis] = divide_up(size, coarse_pixels);
      grid_.size[axis] = size / block_[axis];
      skip_[axis] = size % block_[axis] / 2;
      first[axis] = static_cast<double>(skip_[axis]) + static_cast<double>(block_[axis] - 1) / 2;
      grid_.spacing[axis] *= static_cast<double>(block_[axis]);
    }
    grid_.origin = views.grid().position(first);
    grid_.size[2] = std::ssize(chosen_);
  }

  const Grid& grid() const override { return grid_; }
  int64_t scratch_bytes(int64_t /*rows*/) const override {
    return views_.scratch_bytes(band_rows * block_[1]) + 4 * band_rows * block_[1] * views_.grid().size[0];
  }

  void read(int64_t plane, Range rows, std::span<float> samples) const override {
    const int64_t width = views_.grid().size[0];
    std::vector<float> fine(band_rows * block_[1] * width);
    const float weight = 1 / static_cast<float>(block_[0] * block_[1]);
    for (int64_t row = 0; row < rows.size(); ++row) {
      if (row % band_rows == 0) {
        const int64_t first = skip_[1] + (rows.begin + row) * block_[1];
        const int64_t count = std::min(band_rows, rows.size() - row) * block_[1];
        views_.read(chosen_[plane], {first, first + count}, std::span(fine).first(count * width));
      }
      float* sums = &fine[row % band_rows * block_[1] * width];
      for (int64_t line = 1; line < block_[1]; ++line)
        std::transform(sums, sums + width, sums + line * width, sums, std::plus());
      for (int64_t column = 0; column < grid_.size[0]; ++column) {
        const float* block = sums + skip_[0] + column * block_[0];
        samples[row * grid_.size[0] + column] = weight * std::reduce(block, block + block_[0]);
      }
    }
  }

 private:
  static constexpr int64_t band_rows = 16;  // Coarse ones that are read together, and stay in the cache.

  const Source& views_;
  std::vector<int64_t> chosen_;
  Grid grid_;
  std::array<int64_t, 2> block_{}, skip_{};
};

/// Evenly spread voxels of a box.
struct Lattice {
  Lattice(const Box& box, int64_t most) {
    for (int axis = 0; axis < 3; ++axis) {
      stride[axis] = divide_up(box[axis].size(), most);
      size[axis] = divide_up(box[axis].size(), stride[axis]);
      first[axis] = box[axis].begin + (box[axis].size() - 1) % stride[axis] / 2;
    }
  }

  int64_t index(int axis, int64_t at) const { return first[axis] + at * stride[axis]; }
  Grid on(Grid grid) const {
    grid.origin = grid.position(to_vector(first));
    grid.size = size;
    for (int axis = 0; axis < 3; ++axis) grid.spacing[axis] *= static_cast<double>(stride[axis]);
    return grid;
  }

  Size3 first{}, stride{}, size{};
};

/// Masks and scales, which works on whole rows.
void change_values(const PlacedVolume& placed, const Lattice& lattice, std::span<float> values) {
  if (!placed.changes_values()) return;
  const Size3& size = lattice.size;
  parallel_for(size[2], [&](int64_t z) {
    std::vector<float> row(placed.grid().size[0]);
    for (int64_t y = 0; y < size[1]; ++y) {
      const std::span<float> line = values.subspan((z * size[1] + y) * size[0], size[0]);
      for (int64_t x = 0; x < size[0]; ++x) row[lattice.index(0, x)] = line[x];
      const int64_t j = lattice.index(1, y), k = lattice.index(2, z);
      placed.change_values({Range{0, std::ssize(row)}, Range{j, j + 1}, Range{k, k + 1}}, 0, row);
      for (int64_t x = 0; x < size[0]; ++x) line[x] = row[lattice.index(0, x)];
    }
  });
}

/// Of the lattice's slices that are cheap to reconstruct, the one with the most in it.
int64_t fullest_slice(const FdkProblem& whole, const Lattice& lattice, std::span<const float> coarse) {
  const int axis = whole.slice_axis();
  const int64_t step = axis == 0 ? 1 : axis == 1 ? lattice.size[0] : lattice.size[0] * lattice.size[1];
  std::vector<double> squares(lattice.size[axis]);
  for (int64_t at = 0; at < std::ssize(coarse); ++at)
    squares[at / step % lattice.size[axis]] += coarse[at] * coarse[at];
  std::vector<std::pair<int64_t, double>> ranks;
  for (int64_t at = 0; at < lattice.size[axis]; ++at) {
    const int64_t slice = lattice.index(axis, at), rows = whole.circle()->slab({slice, slice + 1}).measured_rows.size();
    ranks.emplace_back(squares[at] > 0 ? std::max(rows, most_slice_rows) : INT64_MAX, -squares[at]);
  }
  return lattice.index(axis, std::ranges::min_element(ranks) - ranks.begin());
}

}  // namespace

bool is_worth_sampling(const FdkProblem& problem, Range slices) {
  constexpr int64_t least_voxels = int64_t{1} << 26;
  return problem.circle() && samples_in(problem.box(slices)) > least_voxels;
}

std::vector<float> sample_of_values(const PlacedVolume& placed, const Box& box, const Source& views,
                                    const Source& unmended, const FdkOptions& options, const Limits& limits) {
  const FdkOptions direct{options.redundancy, options.ramp};
  const Grid volume = placed.in_gantry(placed.grid());
  const Geometry& geometry = placed.geometry();
  Findings unheard;
  const auto values_on = [&](const Lattice& lattice, const Geometry& orbit, const Source& pixels) {
    return reconstruct(FdkProblem(orbit, pixels.grid(), lattice.on(volume), direct, unheard), pixels, *host_backend(),
                       limits);
  };

  const Lattice spread(box, coarse_voxels);
  std::vector<float> values;
  for (const int64_t most : {coarse_views, std::ssize(geometry.views)}) {
    const std::vector<int64_t> chosen = spread_over(std::ssize(geometry.views), most);
    Geometry few = geometry;
    few.views.clear();
    for (const int64_t view : chosen) few.views.push_back(geometry.views[view]);
    try {
      values = values_on(spread, few, CoarseViews(unmended, chosen));
      break;
    } catch (const InputError&) {
      if (few.views.size() == geometry.views.size()) throw;  // Otherwise the few may have left too wide a gap.
    }
  }

  const FdkProblem whole(geometry, views.grid(), volume, direct, unheard);
  const int64_t slice = fullest_slice(whole, spread, values);
  const Lattice scattered(whole.box({slice, slice + 1}), scattered_voxels);
  std::vector<float> true_values = values_on(scattered, geometry, views);
  change_values(placed, spread, values);
  change_values(placed, scattered, true_values);
  values.insert(values.end(), true_values.begin(), true_values.end());
  return values;
}

}  // namespace twinvox::ct
