#pragma once

#include "batch/batch.h"

namespace twinvox {

/// {"version": 1, "jobs": [{"name": "...", "args": ["fdk", "..."]}]}
std::vector<NamedJob> read_manifest(const Path& path);

/// As it is after a journey through JSON, which replaces what is not UTF-8.
std::string mended_text(const std::string& text);

/// One job for each row of a table as spreadsheets save it: `command` with each {COLUMN} replaced by the row's cell.
std::vector<NamedJob> read_job_table(const Path& path, const std::vector<std::string>& command);

}  // namespace twinvox
