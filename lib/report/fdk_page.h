#pragma once

#include "ct/fdk/fdk_problem.h"
#include "report/preview.h"

namespace twinvox {

/// Slices of a finished volume, how much of it the views see, and the weights that they got.
std::string fdk_page(const std::string& title, const std::optional<Window>& window, const Grid& volume,
                     const SampleReader& read, const Grid& detector, const ct::FdkProblem& problem,
                     const Findings& findings);

}  // namespace twinvox
