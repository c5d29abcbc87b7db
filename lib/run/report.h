#pragma once

#include "operation/run_record.h"
#include "run/options.h"

namespace twinvox {

/// The JSON of --report.
std::string report_of(const RunRecord& record, const RunOptions& options,
                      const std::vector<std::filesystem::path>& outputs);

/// Adds the warnings, the backend and the times to a page that a job has written.
void describe_run_in(const std::filesystem::path& page, const RunRecord& record, const RunOptions& options);

}  // namespace twinvox
