#pragma once

#include <set>

#include "batch/records.h"

namespace twinvox::batch {

/// How one figure is spread over the jobs of one command.
struct Spread {
  std::string command, figure;
  std::map<size_t, double> values;  ///< By row.
  double median = 0;
  std::set<size_t> unusual;  ///< The rows that lie far from the others.
};

std::vector<Spread> spreads_of(const std::vector<Row>& rows);

/// For each row, the figures in which it is unusual.
std::vector<std::vector<std::string>> unusual_figures(const std::vector<Spread>& spreads, size_t rows);

}  // namespace twinvox::batch
