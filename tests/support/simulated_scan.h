#pragma once

#include "ct/geometry/geometry.h"
#include "io/image/stored_image.h"
#include "tests/support/data.h"

namespace twinvox::test {

Ellipsoid ellipsoid_of(const Vec3& centre, const Vec3& half_axes, double density);

/// Of density 0.02, within 50 mm of the isocentre, with three beads that no mirror image has in the same places.
std::vector<Ellipsoid> beaded_body();

/// Exact line integrals. The detector's third size becomes the number of views.
Image integrals_of(const std::vector<Ellipsoid>& shapes, const ct::Geometry& geometry, Grid detector);

/// The largest error of a volume, as a share of the density, well away from any edge within the first shape.
/// `to_shapes` leads from the volume's frame to theirs.
double density_error(const Image& volume, const std::vector<Ellipsoid>& shapes, const Mat3& to_shapes = {});

/// As write_image(), in another type.
void write_image_as(const Path& path, const Image& image, PixelType type);

}  // namespace twinvox::test
