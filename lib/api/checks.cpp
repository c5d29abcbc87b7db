#include "api/checks.h"

#include <algorithm>
#include <functional>
#include <utility>

#include "core/finite.h"
#include "core/parallel.h"
#include "core/range.h"

namespace twinvox::v1 {

void check_between(const char* name, double value, double low, double high) {
  if (!(value >= low && value <= high)) refuse("{} is {:g}; give a value from {:g} to {:g}", name, value, low, high);
}

void check_length(const char* name, std::size_t length, std::int64_t needed) {
  if (std::cmp_not_equal(length, needed)) refuse("{} has {} elements, and the sizes call for {}", name, length, needed);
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

void check_apart(std::span<const float> input, std::span<const float> output) {
  const std::less<> is_before;
  if (is_before(input.data(), output.data() + output.size()) && is_before(output.data(), input.data() + input.size()))
    refuse("the output overlaps the input; give it an array of its own");
}

}  // namespace twinvox::v1
