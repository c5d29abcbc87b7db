#include "dwi/cleaning/denoising.h"

#include "backend/require_within.h"
#include "backend/teams.h"
#include "dwi/acquisition/images.h"

namespace twinvox {
namespace {

constexpr int patch_stride = 2;

Int3 patch_extent(Int3 size, int64_t volumes) {
  const int side = volumes > 125 ? 7 : 5;
  return {std::min(side, size.x), std::min(side, size.y), std::min(side, size.z)};
}

/// Patches start at every second voxel, and the last one ends at the face.
class PatchLattice {
 public:
  PatchLattice(Int3 size, Int3 extent) : size_(size), extent_(extent) {}

  int count(int axis) const { return static_cast<int>(divide_up(size_[axis] - extent_[axis], patch_stride)) + 1; }
  int corner(int axis, int64_t place) const { return std::min<int>(place * patch_stride, size_[axis] - extent_[axis]); }
  /// Patches that are this many places apart do not overlap.
  int period(int axis) const { return extent_[axis] / patch_stride + 1; }
  int colours() const { return period(0) * period(1) * period(2); }

  /// The patches of one layer that touch the mask, by colour. Those of one colour do not overlap.
  std::vector<std::vector<Patch>> layer(int z, std::span<const float> noise, std::span<const std::uint8_t> mask,
                                        float least_noise) const {
    std::vector<std::vector<Patch>> patches(colours());
    for (int y = 0; y < count(1); ++y) {
      for (int x = 0; x < count(0); ++x) {
        const Int3 first{corner(0, x), corner(1, y), corner(2, z)};
        const float level = noise_within(first, noise, mask);
        const int colour = (z % period(2) * period(1) + y % period(1)) * period(0) + x % period(0);
        if (level > 0) patches[colour].push_back({first, std::max(level, least_noise)});
      }
    }
    return patches;
  }

 private:
  /// The RMS, where it is known.
  float noise_within(Int3 first, std::span<const float> noise, std::span<const std::uint8_t> mask) const {
    double squares = 0;
    int known = 0;
    for (int z = 0; z < extent_.z; ++z) {
      for (int y = 0; y < extent_.y; ++y) {
        const int64_t row = offset_of({first.x, first.y + y, first.z + z}, size_);
        for (int64_t at = row; at < row + extent_.x; ++at) {
          if (mask[at] != 0 && noise[at] > 0) squares += double{noise[at]} * noise[at], ++known;
        }
      }
    }
    return known > 0 ? static_cast<float>(std::sqrt(squares / known)) : 0;
  }

  Int3 size_, extent_;
};

/// Less noise than this is lost in the rounding of the samples, and would let their squares overflow.
float least_noise_of(std::span<const float> samples, int64_t voxels) {
  std::vector<float> largest(samples.size() / voxels);
  parallel_for(std::ssize(largest), [&](int64_t n) {
    // The bits of a float's size order it, and integers vectorise.
    std::int32_t bits = 0;
    for (const float value : samples.subspan(n * voxels, voxels))
      bits = std::max(bits, std::bit_cast<std::int32_t>(value) & INT32_MAX);
    largest[n] = std::bit_cast<float>(bits);
  });
  return 1e-6F * std::ranges::max(largest);
}

/// Takes a series through a PlaneRing, a slab at a time.
class SlabDenoiser {
 public:
  SlabDenoiser(std::span<float> samples, const CentredGrid& grid, std::span<const std::uint8_t> mask, int planes,
               Loops& loops)
      : samples_(samples),
        grid_(grid),
        loops_(loops),
        volumes_(static_cast<int>(std::ssize(samples) / grid.voxels())),
        by_voxel_(loops, planes * grid.slice_voxels() * padded_row(volumes_)),
        sums_(loops, planes * grid.slice_voxels() * padded_row(volumes_)),
        by_volume_(loops, planes * grid.slice_voxels() * volumes_),
        weights_(loops, planes * grid.slice_voxels()),
        mask_(Buffer<const std::uint8_t>::mirror(loops, mask)),
        ring_{grid.size.with(2, planes), volumes_, by_voxel_.data(), sums_.data(), weights_.data()} {}

  const PlaneRing& ring() const { return ring_; }

  void enter_up_to(int end) {
    const int planes = end - entered_;
    for (int64_t n = 0; n < volumes_; ++n)
      by_volume_.upload(part(n, entered_, planes), n * planes * grid_.slice_voxels());
    loops_.for_each(extent_of(planes), EnterPlanes{ring_, entered_, planes, by_volume_.data()});
    entered_ = end;
  }

  void leave_up_to(int end) {
    const int planes = end - left_;
    loops_.for_each(extent_of(planes), LeavePlanes{ring_, left_, planes, mask_.data(), by_volume_.data()});
    for (int64_t n = 0; n < volumes_; ++n)
      by_volume_.download(part(n, left_, planes), n * planes * grid_.slice_voxels());
    left_ = end;
  }

 private:
  Int3 extent_of(int planes) const { return {volumes_, static_cast<int>(grid_.slice_voxels()), planes}; }
  std::span<float> part(int64_t volume, int first, int planes) const {
    return samples_.subspan(volume * grid_.voxels() + first * grid_.slice_voxels(), planes * grid_.slice_voxels());
  }

  std::span<float> samples_;
  CentredGrid grid_;
  Loops& loops_;
  int volumes_, entered_ = 0, left_ = 0;
  Buffer<float> by_voxel_, sums_, by_volume_, weights_;
  Buffer<const std::uint8_t> mask_;
  PlaneRing ring_;
};

}  // namespace

void check_denoising(const std::string& name, const CentredGrid& grid, int64_t volumes) {
  constexpr int64_t fewest_patch_voxels = 25, most_slab_samples = INT32_MAX;
  if (volumes < 2 || volumes > most_denoised_volumes)
    throw InputError("{} has {}, and denoising takes a series of 2 to {}", name, counted(volumes, "volume"),
                     most_denoised_volumes);
  const Int3 extent = patch_extent(grid.size, volumes);
  if (extent.product() < fewest_patch_voxels || grid.size.x < 3 || grid.size.y < 3)
    throw InputError("{} is too small to denoise; give slices of at least 5 x 5 voxels", name);
  if (extent.z * grid.slice_voxels() * volumes > most_slab_samples)
    throw InputError("{} is too large to denoise: {} of its slices hold over {} samples. Crop it", name, extent.z,
                     most_slab_samples);
}

std::vector<std::uint8_t> voxels_with_signal(std::span<const float> samples, const CentredGrid& grid,
                                             std::span<const std::uint8_t> mask) {
  std::vector<std::uint8_t> found(grid.voxels());
  each_voxel(grid, [&](Int3 /*voxel*/, int64_t at) {
    if (!mask.empty() && mask[at] == 0) return;
    for (size_t sample = at; sample < samples.size() && found[at] == 0; sample += found.size())
      found[at] = samples[sample] != 0 ? 1 : 0;
  });
  return found;
}

void denoise(std::span<float> samples, const CentredGrid& grid, std::span<const float> noise,
             std::span<const std::uint8_t> mask, Backend& backend, const Limits& limits, Monitor& monitor,
             const std::function<void(double)>& progress) {
  const auto volumes = static_cast<int>(std::ssize(samples) / grid.voxels());
  const Int3 extent = patch_extent(grid.size, volumes);
  const PatchLattice lattice(grid.size, extent);
  std::vector<std::vector<std::vector<Patch>>> layers(lattice.count(2));
  {
    const HostStage stage(monitor, "noise_map");
    const float least_noise = least_noise_of(samples, grid.voxels());
    parallel_for(std::ssize(layers),
                 [&](int64_t z) { layers[z] = lattice.layer(static_cast<int>(z), noise, mask, least_noise); });
  }

  Loops& loops = backend.loops("denoise");
  const int64_t team_floats = ShrinkPatch::scratch_floats(volumes, extent);
  const int64_t plane_bytes = grid.slice_voxels() * (12 * padded_row(volumes) + 4 + int64_t{sizeof(Patch)});
  const int64_t fixed = grid.voxels() + 4 * team_floats, least = fixed + extent.z * plane_bytes;
  require_within(limits, loops.is_on_host() ? Memory{least + std::ssize(samples) * 4, 0} : Memory{0, least},
                 "a few slices of the series");
  const int64_t spare = buffer_bytes(loops, limits) - (loops.is_on_host() ? std::ssize(samples) * 4 : 0) - least;
  // A GPU needs many patches of each colour at once. The CPU's slab is thin, to spare the memory.
  const int64_t wanted =
      loops.is_on_host() ? extent.z + patch_stride
                         : std::min(2 * gibibyte / plane_bytes, int64_t{INT32_MAX} / (volumes * grid.slice_voxels()));
  const int64_t fitting = extent.z + spare / 3 * 2 / plane_bytes;
  if (!loops.is_on_host() && fitting < std::min<int64_t>(wanted, grid.size.z)) monitor.shrank_to_fit_device();
  const auto planes = static_cast<int>(std::clamp<int64_t>(std::min(wanted, fitting), extent.z, grid.size.z));
  const Teams teams(loops, team_floats, ShrinkPatch::gpu_threads, spare / 3);

  SlabDenoiser slabs(samples, grid, mask, planes, loops);
  for (const Range slab : split({0, std::ssize(layers)}, (planes - extent.z) / patch_stride + 1)) {
    slabs.enter_up_to(lattice.corner(2, slab.end - 1) + extent.z);
    std::vector<Patch> patches;
    std::vector<Range> colours;
    for (int colour = 0; colour < lattice.colours(); ++colour) {
      const int64_t first = std::ssize(patches);
      for (int64_t z = slab.begin; z < slab.end; ++z) std::ranges::copy(layers[z][colour], std::back_inserter(patches));
      colours.push_back({first, std::ssize(patches)});
    }
    const auto listed = Buffer<const Patch>::mirror(loops, patches);
    for (const Range colour : colours)
      loops.in_teams(colour.size(), ShrinkPatch{teams.scratch(), slabs.ring(), extent, listed.data() + colour.begin});
    slabs.leave_up_to(slab.end == std::ssize(layers) ? grid.size.z : lattice.corner(2, slab.end));
    progress(static_cast<double>(slab.size()) / static_cast<double>(layers.size()));
  }
}

}  // namespace twinvox
