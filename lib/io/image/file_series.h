#pragma once

#include <optional>
#include <vector>

#include "core/findings.h"
#include "io/image/image_stack.h"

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
ImageStack open_images(const std::vector<Path>& files, Findings& findings);
inline ImageStack open_series(const FileSeries& series, Findings& findings) {
  return open_images(list_files(series, findings), findings);
}

/// The last number in a file's name, and what stands before it.
std::pair<std::string, double> numbered_name(const Path& file);

/// For files that are numbered one by one, where the numbers first skip: "from a_07.tif to a_09.tif".
std::optional<std::string> gap_in_numbers(const std::vector<StoredImage>& images);

}  // namespace twinvox
