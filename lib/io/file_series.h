#pragma once

#include <optional>
#include <vector>

#include "core/findings.h"
#include "io/image_stack.h"

namespace twinvox {

/// Files chosen as RTK chooses them.
struct FileSeries {
  Path folder;
  std::string pattern;   ///< A regular expression, searched for in each name.
  int sort_group = 0;    ///< The group whose text orders the files; 0 is the whole match. Names break ties.
  bool numeric = false;  ///< Order that text as a number.
};

std::vector<Path> list_files(const FileSeries& series, Findings& findings);

/// The images among the files, in order.
ImageStack open_series(const FileSeries& series, Findings& findings);

}  // namespace twinvox
