#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <variant>
#include <vector>

namespace twinvox {

using Detail = std::variant<bool, std::int64_t, double, std::string>;

/// What was decided about a job before any backend was chosen.
struct Findings {
  std::vector<std::string> notes;
  std::vector<std::string> warnings;
  std::map<std::string, Detail> details;  ///< Goes into the report.
};

}  // namespace twinvox
