#include "api/samples.h"

#include <bit>

#include "core/finite.h"
#include "core/parallel.h"

namespace twinvox::v1 {
namespace {

/// Calls `use` with the address of the first sample, in its own type.
template <typename Use>
auto with_first_sample(const Hidden::ValuesOf<Image>& image, const Use& use) {
  using enum SampleType;
  switch (image.type) {
    case float64:
      return use(static_cast<const double*>(image.first));
    case uint8:
      return use(static_cast<const uint8_t*>(image.first));
    case int8:
      return use(static_cast<const int8_t*>(image.first));
    case uint16:
      return use(static_cast<const uint16_t*>(image.first));
    case int16:
      return use(static_cast<const int16_t*>(image.first));
    case uint32:
      return use(static_cast<const uint32_t*>(image.first));
    case int32:
      return use(static_cast<const int32_t*>(image.first));
    case uint64:
      return use(static_cast<const uint64_t*>(image.first));
    case int64:
      return use(static_cast<const int64_t*>(image.first));
    default:
      return use(static_cast<const float*>(image.first));
  }
}

template <typename Stored>
void convert_row(const Stored* row, int64_t stride, bool as_labels, const std::string& name, std::span<float> samples) {
  if constexpr (std::is_integral_v<Stored>) {
    for (int64_t x = 0; as_labels && x < std::ssize(samples); ++x) {
      if (!std::in_range<std::conditional_t<std::is_signed_v<Stored>, int32_t, uint32_t>>(row[x * stride]))
        refuse("{} has labels that need more than 32 bits; renumber them", name);
      samples[x] = std::bit_cast<float>(static_cast<uint32_t>(int64_t{0} + row[x * stride]));
    }
    if (as_labels) return;
  }
  if (stride == 1) return void(std::copy_n(row, samples.size(), samples.begin()));
  for (int64_t x = 0; x < std::ssize(samples); ++x) samples[x] = static_cast<float>(row[x * stride]);
}

}  // namespace

void read_rows(const Hidden::ValuesOf<Image>& image, int64_t first_row, bool as_labels, std::span<float> samples) {
  const Size3& size = image.grid.size;
  const std::array<int64_t, 4>& strides = image.strides;
  with_first_sample(image, [&](const auto* first) {
    for (int64_t row = first_row, at = 0; at < std::ssize(samples); ++row, at += size[0]) {
      const int64_t plane = row / size[1];
      convert_row(first + row % size[1] * strides[1] + plane % size[2] * strides[2] + plane / size[2] * strides[3],
                  strides[0], as_labels, image.name, samples.subspan(at, size[0]));
    }
  });
}

std::span<const std::byte> memory_of(const Hidden::ValuesOf<Image>& image) {
  if (image.first == nullptr) return {};
  Range reach{0, 1};
  for (int axis = 0; axis < 4; ++axis) {
    const int64_t way = ((axis < 3 ? image.grid.size[axis] : image.volumes) - 1) * image.strides[axis];
    (way < 0 ? reach.begin : reach.end) += way;
  }
  return with_first_sample(
      image, [&](const auto* first) { return std::as_bytes(std::span(first + reach.begin, reach.size())); });
}

void check_finite(const char* name, std::span<const float> values) {
  const std::vector<Range> parts = split({0, std::ssize(values)}, 1 << 20);
  parallel_for(std::ssize(parts), [&](int64_t index) {
    const std::span<const float> part = values.subspan(parts[index].begin, parts[index].size());
    if (all_finite(part)) return;
    const float& bad = *std::ranges::find_if_not(part, [](float value) { return std::isfinite(value); });
    refuse("{}[{}] is {}, which would spoil the whole result; replace such values", name, &bad - values.data(), bad);
  });
}

}  // namespace twinvox::v1
