#pragma once

#include <map>
#include <string>
#include <vector>

#include "backend/backend.h"
#include "core/error.h"
#include "core/findings.h"
#include "core/range.h"
#include "run/options.h"

namespace twinvox {

/// Where some work was done.
struct Place {
  std::string backend;  ///< "cpu", "cuda", or "checkpoint" for what an earlier run did.
  std::string device;

  bool operator==(const Place&) const = default;
};

struct Piece {
  Place place;
  Range units;
};

enum class Reaction { smaller_pieces, other_plugin, other_gpu, cpu };

std::string name_of(Reaction reaction);

struct Fallback {
  Fault fault;
  std::string device;
  Reaction reaction = Reaction::cpu;
};

/// What happened in a run.
struct RunRecord {
  std::vector<Piece> pieces;  ///< In the order in which they were finished.
  std::vector<Fallback> fallbacks;
  std::map<std::string, double> stage_seconds;
  Findings findings;
  Memory peak_memory;
  double seconds = 0;
};

/// The JSON of --report.
std::string report_of(const RunRecord& record, const RunOptions& options,
                      const std::vector<std::filesystem::path>& outputs);

/// Adds the warnings, the backend and the times to a page that a job has written.
void describe_run_in(const std::filesystem::path& page, const RunRecord& record, const RunOptions& options);

}  // namespace twinvox
