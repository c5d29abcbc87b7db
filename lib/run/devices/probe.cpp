#include "run/devices/probe.h"

#include "core/error.h"
#include "cpu/backend.h"
#include "ct/fdk/reconstruct.h"

namespace twinvox {

std::vector<float> pattern(int64_t count) {
  std::vector<float> values(count);
  for (int64_t at = 0; at < count; ++at) values[at] = static_cast<float>(at * at % 251) / 251;
  return values;
}

Probe fdk_probe(const char* name, const ct::RtkView& view, const Grid& detector, const Grid& volume,
                const ct::RampOptions& ramp) {
  return {name, 1e-4, [=](Backend& backend) {
            Findings ignored;
            const ct::FdkProblem problem(ct::circular_geometry(view, detector.size[2], 360), detector, volume,
                                         {.ramp = ramp}, ignored);
            const std::vector<float> pixels = pattern(detector.samples());
            return ct::reconstruct(problem, ArraySource(detector, pixels), backend);
          }};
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

void check_known_answer(Backend& backend) {
  const ProbeResult result = run(fdk_probe("", {.sid = 500, .sdd = 750}, centred_grid({40, 60, 2}, {1.5, 1.5, 1}),
                                           centred_grid({16, 40, 16}, {1, 1, 1})),
                                 backend);
  if (result.passed()) return;
  throw BackendError(
      {FaultKind::wrong_answer, "known-answer check",
       fmt::format("the GPU's answer to a small problem differs from the CPU's by {:.1e}", result.difference),
       "The card or its driver is faulty; run 'twinvox devices --self-test', and have it checked"});
}

}  // namespace twinvox
