#include "registration/metric/shrink.h"

#include <numeric>

#include "core/parallel.h"
#include "maths/spline.h"

namespace twinvox::registration {
namespace {

/// One output sample of a line, as a weighted sum of neighbouring inputs.
struct Footprint {
  int first = 0;
  std::vector<float> weights{1};
};

std::vector<Footprint> footprints(int from, int to, double sigma) {
  std::vector<Footprint> all(to);
  for (int at = 0; at < to; ++at) {
    all[at].first = at;
    if (sigma == 0) continue;
    const double centre = (at + 0.5) * from / to - 0.5, reach = std::max(1.0, 3.4 * sigma);
    auto& [first, weights] = all[at];
    first = static_cast<int>(std::max(0.0, std::ceil(centre - reach)));
    weights.resize(static_cast<int>(std::min(from - 1.0, centre + reach)) + 1 - first);
    for (int k = 0; k < std::ssize(weights); ++k)
      weights[k] = std::exp(-0.5 * std::pow((first + k - centre) / sigma, 2));
    const float total = std::accumulate(weights.begin(), weights.end(), 0.0F);
    for (float& weight : weights) weight /= total;
  }
  return all;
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
  const std::vector<Footprint> along_x = footprints(from.x, to.x, sigma.x), along_y = footprints(from.y, to.y, sigma.y),
                               along_z = footprints(from.z, to.z, sigma.z);
  const Int3 stored = padded(to);
  const int64_t width = from.x;
  Samples result(stored.product());
  // The axis along which nothing vectorises comes last, when the least is left.
  parallel_for(to.z, [&](int64_t z) {
    thread_local std::vector<float> plane_buffer;
    plane_buffer.assign(width * (from.y + 1), 0);
    float *plane = plane_buffer.data(), *line = plane + width * from.y;
    for (int y = 0; y < from.y; ++y) {
      for (int at = along_z[z].first; const float weight : along_z[z].weights)
        add_row(y, at++, weight, plane + y * width);
    }
    float* first_row = result.data() + offset_of({0, spline_padding, static_cast<int>(z) + spline_padding}, stored);
    for (int64_t y = 0; y < to.y; ++y) {
      std::fill_n(line, width, 0.0F);
      for (const float* row = plane + along_y[y].first * width; const float weight : along_y[y].weights) {
        for (int64_t x = 0; x < width; ++x) line[x] += weight * row[x];
        row += width;
      }
      float* out = first_row + y * stored.x + spline_padding;
      if (sigma.x == 0) std::copy_n(line, width, out);
      for (int x = 0; sigma.x != 0 && x < to.x; ++x)
        out[x] =
            std::inner_product(along_x[x].weights.begin(), along_x[x].weights.end(), line + along_x[x].first, 0.0F);
      repeat_ends(out, to.x, 1);
    }
    repeat_ends(first_row, to.y, stored.x);
  });
  repeat_ends(result.data() + spline_padding * stride_of(2, stored), to.z, stride_of(2, stored));
  return result;
}

}  // namespace twinvox::registration
