#pragma once

#include <fmt/format.h>

#include <cstdint>
#include <map>
#include <string>
#include <variant>
#include <vector>

namespace twinvox {

using Detail = std::variant<bool, std::int64_t, double, std::string, std::vector<double>>;

/// What was decided about a job before any backend was chosen.
struct Findings {
  std::vector<std::string> notes;
  std::vector<std::string> warnings;
  std::map<std::string, Detail> details;  ///< Goes into the report.
  /// The first release, whose checkpoints have no checksums, computed this input otherwise. Continuing one of them
  /// would mix two results.
  bool corrects_first_release = false;

  template <typename... Values>
  void note(fmt::format_string<Values...> format, Values&&... values) {
    notes.push_back(fmt::format(format, std::forward<Values>(values)...));
  }
  template <typename... Values>
  void warn(fmt::format_string<Values...> format, Values&&... values) {
    warnings.push_back(fmt::format(format, std::forward<Values>(values)...));
  }
};

}  // namespace twinvox
