#pragma once

#include "dwi/acquisition/series.h"
#include "dwi/eddy/problem.h"

// What a series must be for eddy to correct it. Each function throws an InputError that names the input.

namespace twinvox {

/// What messages call the tables that describe a series.
struct TableNames {
  std::string bvals, bvecs, acqp, index;
};

/// `volumes` counts those of any series that are joined to it too.
void check_series_size(const SeriesSource& series, int64_t volumes);
void check_problem(const EddyProblem& problem, const TableNames& tables);
void check_mask(const SeriesSource& mask, const SeriesSource& series);
/// Refuses an empty one.
std::vector<std::uint8_t> read_mask(const SeriesSource& mask, const SeriesSource& series);

/// "2 at b=0, 30 at b=1000"
std::string describe_shells(const std::vector<Shell>& shells);

}  // namespace twinvox
