#include "registration/metric/shrink.h"

#include "core/parallel.h"
#include "maths/spline.h"
#include "numerics/banded_map.h"

namespace twinvox::registration {
namespace {

BandedMap shrinking_map(int from, int to, double sigma) {
  constexpr double reach = 3.4;  // Standard deviations. The narrowest blur of a pyramid still meets a neighbour.
  std::vector<double> centres(to);
  for (int at = 0; at < to; ++at) centres[at] = (at + 0.5) * from / to - 0.5;
  // Without a reach each output is the input at its centre.
  return gaussian_map(from, centres, sigma == 0 ? 1 : sigma, sigma == 0 ? 0 : reach, Beyond::omitted);
}

/// Repeats the first and the last of `count` blocks outwards.
void repeat_ends(float* first, int64_t count, int64_t block) {
  float* last = first + (count - 1) * block;
  for (int k = 1; k <= spline_padding; ++k) {
    std::copy_n(first, block, first - k * block);
    std::copy_n(last, block, last + k * block);
  }
}

}  // namespace

Samples shrink(Int3 from, Int3 to, const Vec3& sigma, const AddRow& add_row) {
  const BandedMap along_x = shrinking_map(from.x, to.x, sigma.x), along_y = shrinking_map(from.y, to.y, sigma.y),
                  along_z = shrinking_map(from.z, to.z, sigma.z);
  const Int3 stored = padded(to);
  const int64_t width = from.x;
  Samples result(stored.product());
  // The axis along which nothing vectorises comes last, when the least is left.
  parallel_for(to.z, [&](int64_t z) {
    thread_local std::vector<float> plane_buffer;
    plane_buffer.assign(width * (from.y + 1), 0);
    float *plane = plane_buffer.data(), *line = plane + width * from.y;
    for (int y = 0; y < from.y; ++y)
      along_z.each_term(z, [&](int at, float weight) { add_row(y, at, weight, plane + y * width); });
    float* first_row = result.data() + offset_of({0, spline_padding, static_cast<int>(z) + spline_padding}, stored);
    for (int64_t y = 0; y < to.y; ++y) {
      std::fill_n(line, width, 0.0F);
      add_mapped(plane, width, along_y, y, line);
      float* out = first_row + y * stored.x + spline_padding;
      if (sigma.x == 0) {
        std::copy_n(line, width, out);
      } else {
        map_line(line, along_x, out);
      }
      repeat_ends(out, to.x, 1);
    }
    repeat_ends(first_row, to.y, stored.x);
  });
  repeat_ends(result.data() + spline_padding * stride_of(2, stored), to.z, stride_of(2, stored));
  return result;
}

}  // namespace twinvox::registration
