#pragma once

#include <array>
#include <map>
#include <string>
#include <vector>

#include "backend/backend.h"
#include "core/error.h"
#include "core/findings.h"
#include "core/range.h"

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

inline std::string name_of(Reaction reaction) {
  return std::array{"smaller_pieces", "other_plugin", "other_gpu", "cpu"}[static_cast<int>(reaction)];
}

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

}  // namespace twinvox
