#pragma once

#include <optional>

#include "ct/geometry/geometry.h"
#include "operation/source.h"

namespace twinvox::ct {

/// Where the object is, by its shadow in some of the views. An iterative method piles whatever the rays cross outside
/// its volume into the voxels that it has, so it must solve for all of that.
class ObjectExtent {
 public:
  /// The result does not depend on the number of threads.
  ObjectExtent(const Source& integrals, const Geometry& geometry, bool turns_about_axis);

  bool overhangs(const Grid& volume) const;
  /// The indices of the volume and of the voxels around it that its rays cross within the object. Nothing if the views
  /// come from too few sides to bound the object.
  std::optional<Box> enclosing(const Grid& volume) const;
  /// Whether the shadows bound it on all sides.
  bool is_bounded() const { return is_bounded_; }
  /// Whether it is wider than the detector, so that enclosing() must guess.
  bool is_truncated() const { return is_truncated_; }
  /// In laminography no view shows how thick the object is, so enclosing() takes it to be no thicker than the volume.
  bool is_plate() const { return is_plate_; }
  /// The part of a ray, in lengths from its origin, that may lie within the object. Only if enclosing() gives a box.
  Interval chord_of(const Ray& ray) const;
  /// Whether some of the object may lie above or below a volume.
  bool is_taller_than(const Grid& volume) const;
  /// Of an object that filled its outline evenly.
  double mean_attenuation() const;

 private:
  /// A view, in blocks of pixels.
  struct Shadow {
    ViewRays rays;
    PixelMap map;
    std::vector<float> means;
  };

  Ray ray_of(const ViewRays& rays, int64_t block) const;
  /// Calls `visit` with the middle ray of each block that shows matter.
  template <typename Visit>
  void each_ray(const Visit& visit) const;
  void find_threshold();
  /// Of a cylinder about the axis or, given the widening that the views leave open, of a ball about the isocentre.
  void find_bounds(double spacing, std::optional<double> ball_widening);
  Box enclosing_plate(const Grid& volume) const;
  bool may_hold_matter(const Vec3& point) const;

  Grid detector_, blocks_;
  std::vector<Shadow> shadows_;
  double block_radius_ = 0;  // As seen at the axis.
  double usual_integral_ = 0, threshold_ = 0;
  double radius_ = 0;  // The object lies in a cylinder about the axis.
  Interval heights_;
  bool is_bounded_, is_plate_, is_flat_, is_truncated_ = false;
};

}  // namespace twinvox::ct
