#include "registration/resample/structures.h"

#include "core/text.h"
#include "registration/resample/resample.h"

namespace twinvox::registration {

MaskStructures::MaskStructures(std::vector<Structure> structures, std::string name, std::vector<WantedMask> wanted,
                               float inside, const Grid& grid, Warp warp, Findings& findings)
    : structures_(std::move(structures)),
      name_(std::move(name)),
      wanted_(std::move(wanted)),
      inside_(inside),
      grid_(grid),
      warp_(std::move(warp)),
      slices_(structures_, grid, name_) {
  int64_t bytes = warp_.bytes() + warping_memory(warp_, grid.size, false).host;
  for (const auto& [structure, output] : wanted_) {
    output->set_layout(grid, 1);
    const Grid own = slices_.grid_of(structure);
    check_grid(own, fmt::format("the structure '{}' of {}", structures_[structure].name, name_));
    bytes += 4 * own.samples();
  }
  outline_ = {.units = grid.size[2],
              .share_granule = grid.size[2],
              .least_host_bytes = bytes,
              .held_in_memory = "the structures and the fields"};
  findings.details.insert({{"structures", std::ssize(wanted_)}, {"voxels", grid.samples()}});
}

void MaskStructures::prepare(const Context& context) {
  std::vector<Vec3> all;
  std::vector<std::string> cut;
  const Warp back = warp_.inverse();
  const FieldView shown{as_int3(grid_.size), inverse(index_to_world(grid_))};
  for (const WantedMask& mask : wanted_) {
    const Structure& structure = structures_[mask.structure];
    std::vector<Vec3> points;
    for (const Contour& contour : structure.contours) {
      for (const int64_t at : spread_over(std::ssize(contour), 16)) points.push_back(contour[at]);
    }
    const Grid own = slices_.grid_of(mask.structure);
    for (const Vec3& corner : corners_of(own)) all.push_back(own.position(corner));
    back.move(points);
    if (!std::ranges::all_of(points, [&](const Vec3& point) { return shown.covers(shown.to_index(point)); }))
      cut.push_back(excerpt(structure.name));
  }
  check_warp(warp_, grid_, box_around(all), name_, context.monitor);
  if (!cut.empty())
    context.monitor.warn(
        fmt::format("these structures reach beyond the output's grid, and are cut: {}", fmt::join(cut, ", ")));
}

void MaskStructures::compute(Range units, const Context& context) {
  Monitor& monitor = context.monitor;
  Loops& loops = context.backend.loops("resampling");
  Limits limits = context.limits;
  std::vector<Samples> shares;
  std::vector<WarpedSource> sources;
  for (const WantedMask& mask : wanted_) {
    const Grid own = slices_.grid_of(mask.structure);
    {
      const HostStage stage(monitor, "read");
      warp_.load();
      shares.push_back(slices_.shares_of(mask.structure));
    }
    sources.emplace_back(ResampleSource{as_int3(own.size), shares.back().all()}, own, loops, limits);
  }
  std::vector<float> samples;
  std::vector<bool> has_voxels(wanted_.size());
  warp_planes(warp_, grid_, units, loops, limits, monitor, [&](Range slab, const Buffer<Vec3>& positions) {
    samples.resize(slab.size() * grid_.size[0] * grid_.size[1]);
    for (size_t n = 0; n < sources.size(); ++n) {
      sources[n].sample(positions, samples);
      const HostStage stage(monitor, "write");
      // Just over a half, so that rounding does not decide a boundary that runs through the voxels' centres.
      const auto is_inside = [](float share) { return share > 0.5001F; };
      if (std::ranges::any_of(samples, is_inside)) has_voxels[n] = true;
      for (float& sample : samples) sample = is_inside(sample) ? inside_ : 0;
      wanted_[n].output->write_planes(slab, samples);
    }
    for (size_t n = 0; n < wanted_.size() && units.begin == 0 && slab.end == outline_.units; ++n) {
      if (has_voxels[n]) continue;
      monitor.warn(
          fmt::format("the mask of '{}' is empty, since it is smaller than a voxel or lies outside the grid; "
                      "give a finer or a wider --like",
                      excerpt(structures_[wanted_[n].structure].name)));
    }
    monitor.advance(static_cast<double>(slab.size()));
    monitor.finished(slab);
  });
}

}  // namespace twinvox::registration
