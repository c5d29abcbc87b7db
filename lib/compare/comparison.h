#pragma once

#include <string>
#include <vector>

#include "compare/difference.h"
#include "io/file/file.h"
#include "io/job/tolerance.h"

namespace twinvox {

struct CompareRequest {
  Path reference, candidate;  ///< Two images, or two tables of numbers.
  Tolerance tolerance;
  Path mask;
  Path picture;              ///< A PNG of the difference, in three slices through its largest value.
  bool allow_nan = false;    ///< NaNs and infinities pass where both files have the same.
  bool ignore_grid = false;  ///< Only the sizes must agree.
  Path scratch_folder;       ///< Where compressed images are unpacked.
};

struct Comparison {
  std::string name;
  std::string shape;  ///< The grid of images, or the size of tables.
  Tolerance tolerance;
  std::optional<Difference> difference;  ///< Absent if the shapes rule a comparison out.
  std::vector<std::int64_t> largest_at;  ///< Counted from 0: the voxel's index, or the row and column.
  std::vector<std::string> failures;

  bool passed() const { return failures.empty(); }
};

Comparison compare(const CompareRequest& request);

}  // namespace twinvox
