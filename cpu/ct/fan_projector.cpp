#include "cpu/ct/fan_projector.h"

#include "core/parallel.h"
#include "cpu/ct/volume_lines.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/ct/fan_projector.cpp"
#include <hwy/foreach_target.h>

#include "cpu/ct/upright_fan_inl.h"

HWY_BEFORE_NAMESPACE();
namespace twinvox::cpu::HWY_NAMESPACE {
namespace {

/// A batch of views is small, since its fans and rays are all held at once.
constexpr int64_t batch_pixels = 1 << 18, most_batch_views = 16;
/// A task of the projector takes neighbouring fans, and one of the transpose neighbouring planes.
constexpr int64_t task_fans = 16, task_planes = 4;

/// Neighbouring columns go through the planes together, since they read the same lines.
void sum_fans(const Projection& task, const Lines& lines, std::span<const ColumnFan> fans) {
  const int64_t count = std::ssize(fans);
  const SpacedArrays sums(count, task.stack[1]), blends(count, lines.height());
  for (int64_t plane = 0; plane < std::max(task.frame.size[0], task.frame.size[2]); ++plane) {
    // Reading a blend just after it was stored would stall, so all are made first.
    for (int64_t at = 0; at < count; ++at)
      if (fans[at].planes.contains(plane)) blend_lines(lines, fans[at], plane, blends[at]);
    for (int64_t at = 0; at < count; ++at)
      if (fans[at].planes.contains(plane)) sum_upright(lines, fans[at], plane, blends[at], sums[at]);
  }
  for (int row = 0; row < task.stack[1]; ++row) {
    for (int64_t at = 0; at < count; ++at)
      task.output[fans[at].first_pixel + row * task.stack[0]] = sums[at][row] * fans[at].step(row);
  }
}

/// Each task owns some planes, so a voxel gets its terms in one order however many threads there are.
void spread_fans(const Projection& task, const Lines& lines, std::span<const ColumnFan> fans) {
  const SpacedArrays rays(std::ssize(fans), task.stack[1]);
  parallel_for(std::ssize(fans), [&](int64_t at) {
    const ColumnFan& fan = fans[at];
    for (int row = 0; row < task.stack[1]; ++row)
      rays[at][row] = task.input[fan.first_pixel + row * task.stack[0]] * fan.step(row);
  });
  for (const int along : {0, 2}) {
    const std::vector<Range> parts = split({0, task.frame.size[along]}, task_planes);
    parallel_for(std::ssize(parts), [&](int64_t part) {
      for (int64_t at = 0; at < std::ssize(fans); ++at) {
        const ColumnFan& fan = fans[at];
        if (fan.along != along) continue;
        const Range planes = intersection(parts[part], fan.planes);
        for (int64_t plane = planes.begin; plane < planes.end; ++plane) spread_upright(lines, fan, plane, rays[at]);
      }
    });
  }
}

}  // namespace

void apply_to_fans(const Projection& task, std::span<const int64_t> views, Range slices, KeptPages& scratch) {
  const int64_t columns = task.stack[0],
                batch = std::clamp<int64_t>(batch_pixels / (columns * task.stack[1]), 1, most_batch_views);
  const Lines lines(task.frame, slices, task.transposed ? nullptr : task.input.data(), scratch);
  std::vector<ColumnFan> fans;
  for (const Range part : split({0, std::ssize(views)}, batch)) {
    fans.resize(part.size() * columns);
    parallel_for(std::ssize(fans), [&](int64_t at) {
      ColumnFan& fan = fans[at] = fan_of(task, views[part.begin + at / columns], at % columns).value_or(ColumnFan());
      fan.height.at_zero -= static_cast<double>(slices.begin);
      fan.slices = {fan.slices.begin - slices.begin, fan.slices.end - slices.begin};
    });
    if (task.transposed) {
      spread_fans(task, lines, fans);
      continue;
    }
    const std::vector<Range> groups = split({0, std::ssize(fans)}, task_fans);
    parallel_for(std::ssize(groups), [&](int64_t group) {
      sum_fans(task, lines, std::span(fans).subspan(groups[group].begin, groups[group].size()));
    });
  }
  if (task.transposed) lines.add_into(task.output.data());
}

}  // namespace twinvox::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace twinvox::cpu {

HWY_EXPORT(apply_to_fans);

namespace {

Range around(Range one, Range other) {
  if (one.empty() || other.empty()) return one.empty() ? other : one;
  return {std::min(one.begin, other.begin), std::max(one.end, other.end)};
}

/// Nothing unless each of the view's columns makes a fan.
std::optional<Range> slices_of_fans(const Projection& task, int64_t view) {
  Range slices;
  for (int64_t column = 0; column < task.stack[0]; ++column) {
    const std::optional<ColumnFan> fan = fan_of(task, view, column);
    if (!fan) return std::nullopt;
    slices = around(slices, fan->slices);
  }
  return slices;
}

}  // namespace

std::vector<int64_t> apply_by_fans(const Projection& task, KeptPages& scratch) {
  // Lines and columns are padded to whole vectors, and each plane has a cost that only a long column repays.
  constexpr int64_t least_slices = 8, least_rows = 48;
  std::vector<std::optional<Range>> seen(task.stack[2]);
  if (task.frame.size[1] >= least_slices && task.stack[1] >= least_rows)
    parallel_for(task.stack[2], [&](int64_t view) { seen[view] = slices_of_fans(task, view); });
  std::vector<int64_t> taken, others;
  Range slices;
  for (int64_t view = 0; view < task.stack[2]; ++view) {
    (seen[view] ? taken : others).push_back(view);
    slices = around(slices, seen[view].value_or(Range()));
  }
  if (!taken.empty()) HWY_DYNAMIC_DISPATCH(apply_to_fans)(task, taken, slices, scratch);
  return others;
}

}  // namespace twinvox::cpu
#endif
