#include "operation/probe.h"

#include <cmath>

#include "cpu/backend.h"

namespace twinvox {

std::vector<float> pattern(int64_t count) {
  std::vector<float> values(count);
  for (int64_t at = 0; at < count; ++at) values[at] = static_cast<float>(at * at % 251) / 251;
  return values;
}

ProbeResult run(const Probe& probe, Backend& backend) {
  const std::vector<float> found = probe.compute(backend), expected = probe.compute(*cpu::make_backend());
  double difference = 0, size = 0;
  for (size_t at = 0; at < expected.size(); ++at) {
    difference += std::pow(double{found[at]} - expected[at], 2);
    size += std::pow(expected[at], 2);
  }
  return {probe.operation, std::sqrt(difference / size), probe.tolerance};
}

}  // namespace twinvox
