#include "dwi/acquisition/tables.h"

#include <algorithm>
#include <numeric>

#include "core/error.h"
#include "core/text.h"

namespace twinvox {

std::optional<PhaseDirection> parse_phase_direction(std::string_view text) {
  const std::string lower = lower_case(trimmed(text));
  const size_t letter = std::string_view("ijkxyz").find(lower.empty() ? ' ' : lower.front());
  if (letter == std::string_view::npos || lower.size() > 2) return std::nullopt;
  if (lower.size() == 2 && lower.back() != '-' && lower.back() != '+') return std::nullopt;
  return PhaseDirection{static_cast<int>(letter % 3), lower.back() == '-' ? -1 : 1};
}

std::string to_text(PhaseDirection direction) {
  return fmt::format("{}{}", "ijk"[direction.axis], direction.sign < 0 ? "-" : "");
}

void set_phase_encoding(PhaseDirection direction, double readout, bool is_reversed, std::span<Encoding> scans) {
  for (Encoding& scan : scans) {
    scan.axis = direction.axis;
    scan.readout = readout * direction.sign * (direction.axis == 0 && is_reversed ? -1 : 1);
  }
}

std::vector<Encoding> scans_at(std::span<const double> b_values, const std::string& name) {
  std::vector<Encoding> scans;
  for (const double b : b_values) {
    if (!(b >= 0 && b <= 1e6)) {
      throw InputError("{} gives volume {} a b-value of {:g}; give it in s/mm², from 0 to 1000000", name, scans.size(),
                       b);
    }
    scans.push_back({.b = b});
  }
  return scans;
}

void set_gradients(std::span<const Vec3> vectors, const std::string& name, std::span<Encoding> scans,
                   Findings& findings) {
  const VectorLengths lengths = meaning_of_lengths(scans, vectors);
  if (lengths == VectorLengths::shells) {
    // A table that gives every volume the largest b-value marks b=0 by a zero vector.
    const bool lists_unweighted = !std::ranges::all_of(scans, &Encoding::is_weighted);
    for (size_t n = 0; n < scans.size(); ++n) {
      const double length = norm(vectors[n]);
      if (!scans[n].is_weighted() || !std::isfinite(length) || (length <= 1e-6 && lists_unweighted)) continue;
      scans[n].stated_length = length;
      scans[n].b = std::round(scans[n].b * length * length);
    }
    findings.corrects_first_release = true;
    findings.warn(
        "the vectors in {} differ in length, so each b-value is taken as the stated one times its vector's squared "
        "length. If the stated b-values are the true ones, give unit vectors",
        name);
  } else if (lengths != VectorLengths::nothing) {
    findings.warn(
        "the longest of the vectors in {} is not of unit length, so only their directions are used. If the lengths "
        "stand for other b-values, write those into the bvals",
        name);
  }
  for (size_t n = 0; n < scans.size(); ++n) {
    const Vec3& vector = vectors[n];
    if (std::isfinite(norm(vector)) && norm(vector) > 1e-6) {
      scans[n].gradient = (1 / norm(vector)) * vector;
    } else if (scans[n].is_weighted()) {
      throw InputError(
          "{} gives volume {}, of b={:g}, the direction {:g} {:g} {:g}; give it a direction, or remove it "
          "if it is a trace image that the scanner added",
          name, n, scans[n].b, vector.x, vector.y, vector.z);
    }
  }
}

SliceGroups groups_by_time(std::span<const double> slice_times) {
  const int64_t slices = std::ssize(slice_times);
  std::vector<int64_t> order(slices);
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, {}, [&](int64_t slice) { return slice_times[slice]; });
  // Scanners round times to 2.5 ms; excitations are at least a readout apart.
  const double tolerance = (slice_times[order.back()] - slice_times[order.front()]) / (2.0 * slices);
  SliceGroups groups;
  for (const int64_t slice : order) {
    if (groups.empty() || slice_times[slice] - slice_times[groups.back().front()] > tolerance) groups.emplace_back();
    groups.back().push_back(slice);
  }
  for (auto& group : groups) std::ranges::sort(group);
  return groups;
}

SliceGroups multiband_groups(int64_t slices, int64_t factor, int64_t removed) {
  const int64_t acquired = slices + std::abs(removed);
  if (acquired % factor != 0) {
    throw InputError("--mb={} does not divide {} slices; give --mb_offs if a slice was cut off, or use --slspec",
                     factor, acquired);
  }
  SliceGroups groups(acquired / factor);
  for (int64_t slice = 0; slice < slices; ++slice)
    groups[(slice + (removed < 0 ? 1 : 0)) % groups.size()].push_back(slice);
  std::erase_if(groups, [](const auto& group) { return group.empty(); });
  return groups;
}

}  // namespace twinvox
