#pragma once

#include "io/scanner/recorded_scan.h"
#include "options/arguments.h"

namespace twinvox::cli {

inline constexpr Bounds positive_lengths{1e-12, 1e12};
inline constexpr unsigned list_of_lengths = repeats | takes_fractions;

/// Entries that the list lacks repeat its first.
Vec3 vector_from(const Value& value, Bounds bounds = {});
Mat3 matrix_from(const Value& value);

Option position_option(std::optional<ct::PatientPosition>& position);

/// Where a scan is, and what is to be done to its pixels.
class ProjectionOptions {
 public:
  OptionGroup group();
  bool names_geometry() const { return !request_.geometry.empty(); }
  bool names_images() const { return !request_.files.folder.empty() || !request_.files.pattern.empty(); }
  /// `geometry` stands in for that option.
  ProjectionsRequest request(const Arguments& arguments, const Path& geometry = {}) const;

  /// The part of each of those that also applies to a scan in memory.
  std::vector<Option> corrections();
  ProjectionsRequest corrections_of(const Arguments& arguments) const;

 private:
  ProjectionsRequest request_;
  ct::SimpleOrbit orbit_;
  ct::Scatter scatter_;
  double hardening_ = 0;
};

/// Describes a circle, a helix or laminography.
struct OrbitOptions {
  ct::SimpleOrbit orbit{.first = {.sid = 1000, .sdd = 1536}};
  double cylinder_radius = 0, feed = 0;
  bool is_parallel = false;

  std::vector<Option> group();
  Option parallel_option() { return {"--parallel", "The beam is parallel", turns_on(is_parallel), added_later}; }
  ct::Geometry geometry(int64_t views, const Arguments& arguments) const;
};

}  // namespace twinvox::cli
