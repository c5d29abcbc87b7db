#include "registration/resample/warp.h"

#include "backend/require_within.h"
#include "core/finite.h"

namespace twinvox::registration {
namespace {

/// Of a position and a result.
constexpr int64_t voxel_bytes = sizeof(Vec3) + sizeof(float);

}  // namespace

DisplacementField::DisplacementField(const Grid& grid, Samples shifts)
    : grid_(grid), shifts_(std::make_shared<std::pair<std::once_flag, Samples>>()) {
  shifts_->second = std::move(shifts);
}

DisplacementField::DisplacementField(const Source& shifts) : DisplacementField(shifts.grid(), {}) {
  name_ = shifts.name();
  source_ = &shifts;
  if (shifts.volumes() != 3)
    throw InputError("{} has {} components, and a displacement field has 3; check it", name_, shifts.volumes());
}

std::span<const float> DisplacementField::shifts() const {
  std::call_once(shifts_->first, [&] {
    if (source_ == nullptr) return;
    const Samples read(3 * grid_.samples());
    for (int64_t axis = 0; axis < 3; ++axis)
      source_->read_volume(axis, read.all().subspan(axis * grid_.samples(), grid_.samples()));
    if (!all_finite(read.all()))
      throw InputError("{} has NaN or infinite shifts; fill them in, or register again", name_);
    shifts_->second = read;
  });
  return shifts_->second.all();
}

FollowField DisplacementField::forward(const float* shifts, Vec3* positions) const {
  return {{as_int3(grid_.size), twinvox::inverse(index_to_world(grid_)), shifts}, positions};
}

FollowFieldBack DisplacementField::backward(const float* shifts, Vec3* positions) const {
  constexpr double tolerance_voxels = 1e-4;
  // The overall transform comes from the shifts at 27 places, well inside the faces.
  const FieldView own = forward(this->shifts().data(), nullptr).field;
  const Vec3 middle = 0.5 * (to_vector(grid_.size) - Vec3{1, 1, 1}), reach = 0.3 * to_vector(grid_.size);
  Vec3 mean;
  Mat3 slopes{{{}, {}, {}}};
  for (int place = 0; place < 27; ++place) {
    const Vec3 side = to_vector({place % 3 - 1, place / 3 % 3 - 1, place / 9 - 1});
    const Vec3 shift = own.at(middle + Vec3{side.x * reach.x, side.y * reach.y, side.z * reach.z}).shift;
    mean = mean + (1.0 / 27) * shift;
    for (int axis = 0; axis < 3; ++axis)
      slopes.rows[axis] = slopes.rows[axis] + side[axis] / (18 * reach[axis]) * shift;
  }
  Mat3 steps = transposed(grid_.steps());
  for (int axis = 0; axis < 3; ++axis) steps.rows[axis] = steps.rows[axis] + slopes.rows[axis];
  if (is_singular(transposed(steps) * grid_.to_index()))
    throw InputError("the field {} flattens space, and has no inverse; check that it holds shifts, not positions",
                     name_);
  const Affine overall{transposed(steps), grid_.position(middle) + mean - transposed(steps) * middle};
  return {forward(shifts, nullptr).field,
          index_to_world(grid_),
          twinvox::inverse(overall),
          transposed(slopes),
          tolerance_voxels * smallest_spacing(grid_),
          positions};
}

Warp Warp::then(const Warp& next) const {
  Warp both = *this;
  for (const Link& link : next.links_) {
    Link& last = both.links_.back();
    link.field || last.field ? both.links_.push_back(link) : void(last.transform = link.transform * last.transform);
  }
  return both;
}

Warp Warp::inverse() const {
  Warp back = *this;
  std::ranges::reverse(back.links_);
  for (Link& link : back.links_) {
    link.transform = twinvox::inverse(link.transform);
    link.is_inverted = !link.is_inverted;
  }
  return back;
}

std::optional<Affine> Warp::linear() const {
  return links_.size() > 1 || links_.front().field ? std::nullopt : std::optional(links_.front().transform);
}

int64_t Warp::bytes() const {
  int64_t total = 0;
  for (const Link& link : links_) total += link.field ? link.field->bytes() : 0;
  return total;
}

void Warp::describe(const std::function<void(std::span<const std::byte>)>& show) const {
  for (const auto& [transform, field, is_inverted] : links_) {
    const Affine shown = field ? index_to_world(field->grid()) : transform;
    show(std::as_bytes(std::span(&shown, 1)));
    if (!field) continue;
    show(std::as_bytes(std::span(field->grid().size)));
    show(std::as_bytes(field->shifts()));
    show(std::as_bytes(std::span(&is_inverted, 1)));
  }
}

void Warp::load() const {
  for (const Link& link : links_) {
    if (link.field) link.field->shifts();
  }
}

WarpChecks Warp::move(std::span<Vec3> positions) const {
  constexpr double unsolved_tolerances = 100;
  WarpChecks checks{.is_outside = std::vector<bool>(positions.size()),
                    .is_unsolved = std::vector<bool>(positions.size())};
  for (const auto& [transform, field, is_inverted] : links_) {
    if (!field) {
      for (Vec3& position : positions) position = transform(position);
      continue;
    }
    const float* shifts = field->shifts().data();
    const FollowField forward = field->forward(shifts, positions.data());
    const std::optional backward = is_inverted ? std::optional(field->backward(shifts, nullptr)) : std::nullopt;
    for (int64_t at = 0; at < std::ssize(positions); ++at) {
      if (backward) {
        const auto [position, residual_mm] = backward->solve(positions[at]);
        positions[at] = position;
        checks.residual_mm = std::max(checks.residual_mm, residual_mm);
        if (residual_mm > unsolved_tolerances * backward->tolerance_mm) checks.is_unsolved[at] = true;
      }
      if (!forward.field.covers(forward.field.to_index(positions[at]))) {
        checks.is_outside[at] = true;
        checks.field = field->name();
      }
      if (!backward) forward(at);
    }
  }
  return checks;
}

WarpOnBackend::WarpOnBackend(const Warp& warp, Loops& loops) : warp_(warp), loops_(loops) {
  for (const Warp::Link& link : warp.links_)
    fields_.push_back(link.field ? Buffer<const float>::mirror(loops, link.field->shifts()) : Buffer<const float>());
}

void WarpOnBackend::move(Vec3* positions, int64_t count) const {
  for (size_t n = 0; n < fields_.size(); ++n) {
    const auto& [transform, field, is_inverted] = warp_.links_[n];
    if (!field) {
      loops_.for_each(count, FollowAffine{transform, positions});
    } else if (is_inverted) {
      loops_.for_each(count, field->backward(fields_[n].data(), positions));
    } else {
      loops_.for_each(count, field->forward(fields_[n].data(), positions));
    }
  }
}

Memory warping_memory(const Warp& warp, const Size3& size, bool is_gpu) {
  const int64_t plane = voxel_bytes * size[0] * size[1];
  return {2 * plane, is_gpu ? warp.bytes() + plane : 0};
}

void warp_planes(const Warp& warp, const Grid& grid, Range planes, Loops& loops, const Limits& limits, Monitor& monitor,
                 const std::function<void(Range, const Buffer<Vec3>&)>& use) {
  const bool is_gpu = !loops.is_on_host();
  const Memory least = warping_memory(warp, grid.size, is_gpu);
  require_within(limits, least, "the images, the fields and one plane of the result");
  // Slabs that keep a GPU busy, or stay in the CPU's cache; and enough of them to resume from.
  const int64_t slab_bytes = (is_gpu ? 128 : 16) * mebibyte, plane_bytes = least.host / 2;
  constexpr int64_t fewest_checkpoints = 8;
  int64_t step = std::min(planes.size(), 1 + std::min(slab_bytes, (limits.memory.host - least.host) / 2) / plane_bytes);
  if (limits.frequent_checkpoints) step = std::min(step, divide_up(grid.size[2], fewest_checkpoints));
  if (const int64_t fitting = 1 + (limits.memory.device - least.device) / plane_bytes; is_gpu && fitting < step) {
    step = fitting;
    monitor.shrank_to_fit_device();
  }
  const WarpOnBackend held(warp, loops);
  const Buffer<Vec3> positions(loops, step * grid.size[0] * grid.size[1]);
  for (const Range part : split(planes, step)) {
    const Grid slab = part_of(grid, planes_of(grid.size, part));
    loops.for_each(as_int3(slab.size), PlaceVoxels{index_to_world(slab), positions.data()});
    held.move(positions.data(), slab.samples());
    use(part, positions);
  }
}

WarpedSource::WarpedSource(const ResampleSource& source, const Grid& grid, Loops& loops, Limits& limits)
    : source_(source), to_index_(inverse(index_to_world(grid))), loops_(loops) {
  require_spline_fits(source, !loops.is_on_host());
  const Memory needed = loops.is_on_host()
                            ? Memory{.host = source.spline_bytes()}
                            : Memory{.device = 4 * source.size.product() + source.spline_bytes() / 2 * 3};
  require_within(limits, needed, "the images");
  limits.memory = {limits.memory.host - needed.host, limits.memory.device - needed.device};
  values_ = Buffer<const float>::mirror(loops, source.samples);
  if (source.interpolation != Interpolation::spline) return;
  const int64_t stored = padded(source.size).product();
  coefficients_ = {loops, (loops.is_on_host() ? 1 : 3) * stored};
  const Taps taps = cubic_interpolator().prefilter;
  loops.prefilter(values_.data(), source.size, {taps, taps, taps}, -1, coefficients_.data() + stored,
                  coefficients_.data());
}

void WarpedSource::sample(const Buffer<Vec3>& positions, std::span<float> samples) const {
  const Buffer<float> result = Buffer<float>::for_result(loops_, samples);
  const float* values = source_.interpolation == Interpolation::spline ? coefficients_.data() : values_.data();
  loops_.for_each(std::ssize(samples),
                  SampleAtPositions{positions.data(), to_index_, source_.size, values, source_.interpolation,
                                    cubic_interpolator().basis, source_.fill, result.data()});
  result.download(samples);
}

}  // namespace twinvox::registration
