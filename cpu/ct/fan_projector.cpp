#include "cpu/ct/fan_projector.h"

#include <atomic>

#include "core/parallel.h"
#include "cpu/ct/volume_lines.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/ct/fan_projector.cpp"
#include <hwy/foreach_target.h>

#include "cpu/ct/leaning_fan_inl.h"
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
  const std::vector<RowPlaces> places(fans.begin(), fans.end());
  for (int64_t plane = 0; plane < std::max(task.frame.size[0], task.frame.size[2]); ++plane) {
    // Reading a blend just after it was stored would stall, so all are made first.
    for (int64_t at = 0; at < count; ++at)
      if (fans[at].planes.contains(plane) && !fans[at].leans) blend_lines(lines, fans[at], plane, blends[at]);
    for (int64_t at = 0; at < count; ++at) {
      if (!fans[at].planes.contains(plane)) continue;
      fans[at].leans ? sum_leaning(lines, fans[at], plane, places[at], sums[at])
                     : sum_upright(lines, fans[at], plane, blends[at], sums[at]);
    }
  }
  for (int row = 0; row < task.stack[1]; ++row) {
    for (int64_t at = 0; at < count; ++at) {
      const ColumnFan& fan = fans[at];
      if (fan.rows.contains(row)) task.output[fan.first_pixel + row * task.stack[0]] = sums[at][row] * fan.step(row);
    }
  }
}

/// Each task owns some planes, so a voxel gets its terms in one order however many threads there are.
void spread_fans(const Projection& task, const Lines& lines, std::span<const ColumnFan> fans) {
  const SpacedArrays rays(std::ssize(fans), task.stack[1]);
  parallel_for(std::ssize(fans), [&](int64_t at) {
    const ColumnFan& fan = fans[at];
    for (auto row = static_cast<int>(fan.rows.begin); row < fan.rows.end; ++row)
      rays[at][row] = task.input[fan.first_pixel + row * task.stack[0]] * fan.step(row);
  });
  for (const int along : {0, 2}) {
    const std::vector<Range> parts = split({0, task.frame.size[along]}, task_planes);
    parallel_for(std::ssize(parts), [&](int64_t part) {
      for (int64_t at = 0; at < std::ssize(fans); ++at) {
        const ColumnFan& fan = fans[at];
        if (fan.along != along) continue;
        const Range planes = intersection(parts[part], fan.planes);
        for (int64_t plane = planes.begin; plane < planes.end; ++plane)
          fan.leans ? spread_leaning(lines, fan, plane, rays[at]) : spread_upright(lines, fan, plane, rays[at]);
      }
    });
  }
}

}  // namespace

void apply_to_fans(const Projection& task, KeptPages& scratch) {
  const int64_t columns = task.stack[0],
                batch = std::clamp<int64_t>(batch_pixels / (columns * task.stack[1]), 1, most_batch_views);
  const Lines lines(task.frame, task.transposed ? nullptr : task.input.data(), scratch);
  std::vector<ColumnFan> fans;
  for (const Range views : split({0, task.stack[2]}, batch)) {
    fans.resize(2 * views.size() * columns);
    parallel_for(views.size() * columns, [&](int64_t at) {
      const auto found = fans_of(task, views.begin + at / columns, at % columns);
      std::ranges::copy(found.value_or(std::array<ColumnFan, 2>()), &fans[2 * at]);
    });
    std::erase_if(fans, [](const ColumnFan& fan) { return fan.rows.empty(); });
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

bool apply_by_fans(const Projection& task, KeptPages& scratch) {
  // Lines are padded to whole vectors, which a volume of a few slices would pay for many times over.
  std::atomic<bool> suits = task.frame.size[1] >= 8;
  parallel_for(task.stack[2], [&](int64_t view) {
    for (int64_t column = 0; column < task.stack[0] && suits; ++column)
      if (!fans_of(task, view, column)) suits = false;
  });
  if (suits) HWY_DYNAMIC_DISPATCH(apply_to_fans)(task, scratch);
  return suits;
}

}  // namespace twinvox::cpu
#endif
