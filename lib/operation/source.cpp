#include "operation/source.h"

#include "core/error.h"
#include "core/finite.h"
#include "core/parallel.h"

namespace twinvox {

void Source::read_volume(int64_t volume, std::span<float> samples) const {
  const Size3& size = grid().size;
  parallel_for(size[2], [&, pixels = size[0] * size[1]](int64_t plane) {
    read(volume * size[2] + plane, {0, size[1]}, samples.subspan(plane * pixels, pixels));
  });
}

void require_size(const Source& image, const Size3& size, const char* of) {
  if (image.grid().size == size) return;
  throw InputError("{} has {} samples, and {} {}; give an image of that size", image.name(), to_text(image.grid().size),
                   of, to_text(size));
}

float check_samples(const Source& image, float least) {
  const Size3& size = image.grid().size;
  std::vector<float> plane(size[0] * size[1]);
  float lowest = std::numeric_limits<float>::max();
  for (int64_t z = 0; z < size[2]; ++z) {
    image.read(z, {0, size[1]}, plane);
    if (!all_finite(plane))
      throw InputError("slice {} of {} has a value that is not finite; replace it", z, image.name());
    lowest = std::min(lowest, std::ranges::min(plane));
    if (lowest < least) throw InputError("slice {} of {} has a value below {:g}; raise it", z, image.name(), least);
  }
  return lowest;
}

}  // namespace twinvox
