#include "ct/fdk/fdk_problem.h"

#include "core/error.h"
#include "ct/geometry/circular_scan.h"

namespace twinvox::ct {
namespace {

constexpr int64_t max_detector_side = 65536;

void check_sides(const Size3& size) {
  if (std::max(size[0], size[1]) > max_detector_side) {
    throw InputError("the projections measure {}, past the limit of {} pixels a side; use --binning", to_text(size),
                     max_detector_side);
  }
}

void check_suits_fourier(const Geometry& geometry, OrbitKind kind) {
  if (!std::ranges::all_of(geometry.views, &View::parallel))
    refuse_fourier("needs a parallel beam, and this is a cone");
  if (kind == OrbitKind::helix) refuse_fourier("does not take a helix");
  if (kind != OrbitKind::circle) refuse_fourier("does not take the tilted beam of laminography");
}

}  // namespace

FdkProblem::FdkProblem(const Geometry& geometry, const Grid& detector, const Grid& volume, const FdkOptions& options,
                       Findings& findings)
    : geometry_(geometry), slicing_(volume) {
  check_sides(detector.size);
  check_detector(detector);
  const OrbitKind kind = kind_of_orbit(geometry, detector, volume);
  findings.details["orbit"] = std::string(kind == OrbitKind::circle  ? "circle"
                                          : kind == OrbitKind::helix ? "helix"
                                                                     : "laminography");
  if (options.method == FdkMethod::fourier) check_suits_fourier(geometry, kind);
  if (kind == OrbitKind::helix) {
    helix_.emplace(geometry, detector, volume, options, findings);
    return;
  }
  if (kind == OrbitKind::circle) {
    check_distances(geometry);
    check_circular_orbit(geometry, detector, volume, findings);
    check_roll(geometry, detector);
  }
  FlatScan flat = kind == OrbitKind::circle ? flat_circle(geometry, detector) : flat_laminography(geometry, detector);
  check_sides(flat.detector.size);
  circle_.emplace(std::move(flat), volume, options, findings);
}

}  // namespace twinvox::ct
