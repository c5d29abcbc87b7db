#pragma once

#include "jobs/dwi_jobs.h"

// What a series must be for eddy to correct it. Each function throws an InputError that names the file.

namespace twinvox {

void check_series_size(const std::string& name, Int3 size, int64_t volumes);
void check_problem(const EddyProblem& problem, const EddyRequest& request);
void check_mask(const FslImage& mask, const FslImage& series);
/// Refuses an empty one.
std::vector<std::uint8_t> read_mask(const FslImage& mask, const FslHeader& series);

/// "2 at b=0, 30 at b=1000"
std::string describe_shells(const std::vector<Shell>& shells);

}  // namespace twinvox
