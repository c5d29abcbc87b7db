#pragma once

#include "batch/records.h"

namespace twinvox::batch {

/// Writes summary.csv and summary.json into the folder, and the page if one is named.
void write_summary(const std::vector<Row>& rows, const Folder& folder, const Path& page);

std::string summary_page(const std::vector<Row>& rows, const Folder& folder, const Path& page);

/// Prints the table, or if `only_trouble` the rows that need attention. Returns the highest exit code.
ExitCode announce(const std::vector<Row>& rows, bool only_trouble);
/// The same for --dry-run.
ExitCode announce_dry_run(const std::vector<Row>& rows, bool only_trouble);

/// Once Slurm is done with every task.
std::vector<Row> rows_of_submission(const Folder& folder);
ExitCode summarise_submission(const Folder& folder, const Path& page);

/// Whether it fell back for another reason than that the machine has no GPU.
bool lost_a_gpu(const Outcome& outcome);

/// With question marks for the control characters, which a terminal would obey.
std::string printable(std::string text);

/// A cell that every spreadsheet takes for text, and never for a formula.
std::string csv_text(std::string text);

}  // namespace twinvox::batch
