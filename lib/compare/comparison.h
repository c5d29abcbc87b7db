#pragma once

#include <cmath>
#include <cstdint>
#include <limits>
#include <string>
#include <vector>

#include "io/job/job.h"

namespace twinvox {

/// Running statistics of the difference between values and their references.
struct Difference {
  /// `where` is any number that identifies the pair.
  void add(double reference, double value, std::int64_t where);
  void merge(const Difference& later);

  /// Relative to the reference; infinite if only that is zero.
  double relative_l2() const { return squared_error == 0 ? 0 : std::sqrt(squared_error / squared_reference); }
  double rms() const { return squared_error == 0 ? 0 : std::sqrt(squared_error / static_cast<double>(finite_pairs)); }
  /// In decibels, with the range of the reference as the peak.
  double psnr() const { return squared_error == 0 ? INFINITY : 20 * std::log10((highest - lowest) / rms()); }

  std::int64_t finite_pairs = 0;
  double squared_error = 0, squared_reference = 0;
  double lowest = INFINITY, highest = -std::numeric_limits<double>::infinity();

  double largest = 0;
  std::int64_t largest_at = 0;
  double largest_reference = 0, largest_value = 0;

  /// NaNs and infinities, which the other figures leave out.
  std::int64_t non_finite_references = 0, non_finite_values = 0, non_finite_mismatches = 0;
};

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
