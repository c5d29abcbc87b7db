#include "run/verification.h"

namespace twinvox {
namespace {

RunOptions bound_to(BackendChoice::Kind kind, RunOptions options) {
  options.backend.kind = kind;
  options.resume = false;
  return options;
}

}  // namespace

BothBackends::BothBackends(const RunOptions& options)
    : gpu(bound_to(BackendChoice::Kind::cuda, options)),
      cpu(bound_to(BackendChoice::Kind::cpu, options), "partial-cpu") {}

Verification BothBackends::compare() {
  Verification verification{gpu.record().pieces.back().place.device, cpu.record().seconds, gpu.record().seconds};
  for (const Output& output : gpu.job().outputs) {
    if (!output.tolerance) continue;
    const auto compared_file = [&](Execution& run) {
      return output.stand_in.empty() ? run.workspace().staged(output.path) : run.workspace().scratch(output.stand_in);
    };
    verification.outputs.push_back(twinvox::compare({.reference = compared_file(cpu),
                                                     .candidate = compared_file(gpu),
                                                     .tolerance = *output.tolerance,
                                                     .scratch_folder = cpu.workspace().scratch("")}));
    verification.outputs.back().name = output.path.string();
  }
  return verification;
}

}  // namespace twinvox
