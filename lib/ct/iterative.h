#pragma once

#include <memory>

#include "backend/solver.h"
#include "ct/projector.h"

namespace twinvox::ct {

/// A solver whose vectors lie on the host, for the CPU and for a GPU that cannot hold them.
std::unique_ptr<Solver> host_solver(const SolverProblem& problem, const Projector& projector);

}  // namespace twinvox::ct
