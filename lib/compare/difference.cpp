#include "compare/difference.h"

#include <algorithm>

namespace twinvox {

void Difference::add(double reference, double value, std::int64_t where) {
  if (!std::isfinite(reference) || !std::isfinite(value)) {
    non_finite_references += std::isfinite(reference) ? 0 : 1;
    non_finite_values += std::isfinite(value) ? 0 : 1;
    non_finite_mismatches += reference == value || (std::isnan(reference) && std::isnan(value)) ? 0 : 1;
    return;
  }
  const double error = std::abs(value - reference);
  if (error > largest || finite_pairs == 0)
    largest = error, largest_at = where, largest_reference = reference, largest_value = value;
  ++finite_pairs;
  squared_error += error * error;
  squared_reference += reference * reference;
  lowest = std::min(lowest, reference);
  highest = std::max(highest, reference);
}

void Difference::merge(const Difference& later) {
  if (later.largest > largest || finite_pairs == 0) {
    largest = later.largest, largest_at = later.largest_at;
    largest_reference = later.largest_reference, largest_value = later.largest_value;
  }
  finite_pairs += later.finite_pairs;
  squared_error += later.squared_error;
  squared_reference += later.squared_reference;
  lowest = std::min(lowest, later.lowest);
  highest = std::max(highest, later.highest);
  non_finite_references += later.non_finite_references;
  non_finite_values += later.non_finite_values;
  non_finite_mismatches += later.non_finite_mismatches;
}

}  // namespace twinvox
