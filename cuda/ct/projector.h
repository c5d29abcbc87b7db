#pragma once

#include <memory>

#include "backend/solver.h"
#include "cuda/device.h"

namespace twinvox::cuda {

void apply_projection(Device& device, const Projection& task);

/// Keeps all its vectors on the device. Null if they need more than `device_bytes`.
std::unique_ptr<Solver> make_solver(Device& device, const SolverProblem& problem, int64_t device_bytes);

}  // namespace twinvox::cuda
