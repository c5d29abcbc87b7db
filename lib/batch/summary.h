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

/// Writes summary.csv and summary.json into the folder, and the page if one is named.
void write_summary(const std::vector<Row>& rows, const Folder& folder, const Path& page);

std::string summary_page(const std::vector<Row>& rows, const Folder& folder, const Path& page);

/// Prints the table, or if `only_trouble` the rows that need attention. Returns the highest exit code.
/// `pending` is what to call a job that has not run.
ExitCode announce(const std::vector<Row>& rows, bool only_trouble, const char* pending = "queued");

/// Once Slurm is done with every task.
std::vector<Row> rows_of_submission(const Folder& folder);

/// Whether it fell back for another reason than that the machine has no GPU.
bool lost_a_gpu(const Outcome& outcome);

/// A cell that every spreadsheet takes for text, and never for a formula.
std::string csv_text(std::string text);

}  // namespace twinvox::batch
