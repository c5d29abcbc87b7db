#pragma once

#include <vector>

#include "core/affine.h"
#include "io/file/file.h"

namespace twinvox {

using Rows = std::vector<std::vector<double>>;

struct Table {
  Rows rows;                          ///< They may differ in length.
  std::vector<std::string> headings;  ///< The lines of words before the first row.
};

/// Far more than any table of an acquisition holds.
inline constexpr std::int64_t usual_most_numbers = 500'000;

/// Reads numbers separated by blanks, tabs, commas or semicolons, with any line ends. Empty lines and # comments are
/// skipped. What could be misread, such as a decimal comma or an empty cell, is an InputError that names the line.
Table read_table(const Path& path, std::int64_t most_numbers = usual_most_numbers);

/// Whether there are rows, and each has this many numbers.
bool has_width(const Rows& rows, size_t width);

/// From the first three rows of a 4 × 4 matrix.
Affine affine_in(const Rows& rows);

}  // namespace twinvox
