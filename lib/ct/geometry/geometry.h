#pragma once

#include <optional>
#include <span>
#include <vector>

#include "core/affine.h"
#include "ct/geometry/rtk_view.h"
#include "maths/backprojection.h"
#include "maths/ellipsoid.h"

namespace twinvox::ct {

inline constexpr int64_t max_views = 1'000'000;

/// A view in the world's frame. A projection's grid places its pixels at coordinates (u, v) on the detector, so
/// cropping and binning leave these alone.
struct ViewVectors {
  /// For a parallel beam, the rays' direction. Clip images give shares of its length, from the detector on.
  Vec3 source;
  Vec3 detector;  ///< The point (0, 0).
  Vec3 u, v;      ///< A unit's step in each coordinate.
  bool parallel = false;

  Vec3 normal() const { return normalised(cross(u, v)); }
};

/// One view of any trajectory. Rays and projection matrices come from its vectors alone.
class View {
 public:
  explicit View(const ViewVectors& vectors);
  View(const RtkView& parameters);
  /// From the two descriptions of another view.
  View(const ViewVectors& vectors, const RtkView& parameters) : vectors_(vectors), rtk_(parameters) {}

  const ViewVectors& vectors() const { return vectors_; }
  bool parallel() const { return vectors_.parallel; }
  /// The same view, jaws included, in the frame that a rigid transform leads to.
  View moved(const Affine& rigid) const;
  /// Through the pixels of a flat detector.
  ViewRays rays(const Grid& detector) const;
  /// The projection matrix, from the world to the indices of a flat detector.
  PixelMap pixel_map(const Grid& detector) const;

  /// For files, and for methods that need a circular orbit: the parameters that made the view, to the last digit, or
  /// else those derived from its vectors. These give the same rays if u and v are orthonormal, and a parallel beam
  /// meets them squarely.
  const RtkView& rtk() const { return rtk_; }
  /// Where the source is on its way round the axis, in radians; the gantry angle unless the source is offset.
  double source_angle() const;
  /// +1 if u grows in the direction in which a cone's source moves with a rising angle, else −1.
  double handedness() const { return dot(vectors_.u, cross({0, 1, 0}, vectors_.source)) < 0 ? -1 : 1; }

 private:
  ViewVectors vectors_;
  RtkView rtk_;
};

struct Geometry {
  std::vector<View> views;
  double cylinder_radius = 0;  ///< Zero for a flat detector.
  /// Only a table of vectors gives this. The images are then centred on the detector, whatever their headers say.
  std::optional<Vec3> pixel_size;

  bool parallel() const { return views.front().parallel(); }
  double magnification() const { return views.front().rtk().magnification(); }
  std::vector<double> source_angles() const;

  /// Makes each view anew from its parameters, as `change(RtkView&)` leaves them.
  template <typename Change>
  void change_parameters(const Change& change) {
    for (View& view : views) {
      RtkView parameters = view.rtk();
      change(parameters);
      view = parameters;
    }
  }
};

/// `count` copies of a view, evenly spread over an arc whose end is left out.
Geometry circular_geometry(const RtkView& first, int64_t count, double arc);

/// A copy of a view at each gantry angle.
Geometry geometry_at(RtkView view, std::span<const double> angles);

/// A parallel beam's detector may be anywhere outside the volume. Further away than this it would only cost digits.
inline double parallel_beam_distance(const Grid& detector) {
  return 4 * (norm(detector.origin) + norm(detector.position(last_index(detector)) - detector.origin));
}

/// Moves each view `rise` further along y than the one before, and the middle of the scan not at all.
void make_helix(Geometry& geometry, double rise);

/// Whether RTK's parameters describe every view: its rows and columns are at right angles, and keep their spacing.
bool has_rigid_detector(const Geometry& geometry, const Grid& detector);

/// Where the pixels of a stack lie if the geometry gives their size.
Grid centred_detector(const Size3& size, const Vec3& pixel_size);

/// "Level" means described without a roll, so that u measures the way across the rotation axis in every row.
inline View level_view(const View& view) { return with_less_roll(view.rtk(), view.rtk().in_plane); }
inline Grid level_grid(const View& view, const Grid& detector) { return with_less_roll(detector, view.rtk().in_plane); }

/// Throws an InputError unless a cone beam's source faces the isocentre.
void check_distances(const Geometry& geometry);

/// Throws an InputError unless the rows and columns lie in the detector's plane, a spacing apart.
void check_detector(const Grid& detector);

/// The position u of a column's middle row.
inline double column_position(const Grid& detector, double column) {
  return detector.position({column, middle_index(detector).y, 0}).x;
}

/// For a flat or a cylindrical detector.
ViewRays rays_of(const Geometry& geometry, int64_t view, const Grid& detector);

inline Ray middle_ray(const ViewRays& rays, const Grid& detector) {
  const Vec3 middle = middle_index(detector);
  return rays.through(middle.x, middle.y);
}

/// Along the rotation axis, of the voxels' centres in a box of a volume.
Interval heights_of(const Grid& volume, const Box& box);
inline Interval heights_of(const Grid& volume) {
  return heights_of(volume, planes_of(volume.size, {0, volume.size[2]}));
}

/// The point at which a ray passes the rotation axis.
Vec3 nearest_to_axis(const Ray& ray);

/// The t for which start + t × step lies in a box. If there are none, `low` is above `high`.
inline Interval within_box(const Vec3& start, const Vec3& step, const Vec3& low, const Vec3& high) {
  Interval inside{-HUGE_VAL, HUGE_VAL};
  for (int axis = 0; axis < 3; ++axis) {
    const double speed = step[axis] == 0 ? 1e-30 : step[axis];
    const double one = (low[axis] - start[axis]) / speed, other = (high[axis] - start[axis]) / speed;
    inside = {std::max(inside.low, std::min(one, other)), std::min(inside.high, std::max(one, other))};
  }
  return inside;
}

inline double distance_from_axis(const Vec3& point) { return std::hypot(point.x, point.z); }

inline constexpr const char* unseen_volume =
    "no view sees any of the volume. Check --origin and --spacing, and the projections' origin (--neworigin)";

/// Whether some of the volume falls on the detector in any view, and lies no further from the source than the other
/// side of its orbit.
bool is_seen(const Geometry& geometry, const Grid& detector, const Grid& volume);

/// Throws an InputError if not.
void check_seen(const Geometry& geometry, const Grid& detector, const Grid& volume);

/// Head or feet first, and supine or prone.
enum class PatientPosition { hfs, hfp, ffs, ffp };

inline constexpr std::array patient_position_names{"HFS", "HFP", "FFS", "FFP"};

/// From the patient's frame (LPS) to the gantry's (IEC 61217), with the couch unrotated. The isocentre is the origin
/// of both.
inline Mat3 patient_to_gantry(PatientPosition position) {
  const double superior = position == PatientPosition::hfs || position == PatientPosition::hfp ? 1 : -1;
  const double anterior = position == PatientPosition::hfs || position == PatientPosition::ffs ? 1 : -1;
  return {{{superior * anterior, 0, 0}, {0, 0, superior}, {0, -anterior, 0}}};
}

}  // namespace twinvox::ct
