#include "tests/support/simulated_scan.h"

#include "io/image/image_writer.h"

namespace twinvox::test {

Ellipsoid ellipsoid_of(const Vec3& centre, const Vec3& half_axes, double density) {
  return {centre, {{{1 / half_axes.x, 0, 0}, {0, 1 / half_axes.y, 0}, {0, 0, 1 / half_axes.z}}}, density};
}

std::vector<Ellipsoid> beaded_body() {
  const Vec3 bead{10, 10, 10};
  return {ellipsoid_of({}, {50, 36, 46}, 0.02), ellipsoid_of({26, 10, 6}, bead, 0.02),
          ellipsoid_of({-10, -14, 20}, bead, 0.03), ellipsoid_of({-18, 6, -20}, bead, 0.04)};
}

Image integrals_of(const std::vector<Ellipsoid>& shapes, const ct::Geometry& geometry, Grid detector) {
  detector.size[2] = std::ssize(geometry.views);
  Image image{detector};
  for (int64_t view = 0; view < detector.size[2]; ++view) {
    const ViewRays rays = ct::rays_of(geometry, view, detector);
    for (int64_t row = 0; row < detector.size[1]; ++row) {
      for (int64_t column = 0; column < detector.size[0]; ++column)
        image.samples.push_back(line_integral(shapes.data(), std::ssize(shapes), rays.through(column, row)));
    }
  }
  return image;
}

double density_error(const Image& volume, const std::vector<Ellipsoid>& shapes, const Mat3& to_shapes) {
  const Size3& size = volume.grid.size;
  double worst = NAN;
  for (int64_t at = 0; at < volume.grid.samples(); ++at) {
    const Vec3 point =
        to_shapes * volume.grid.position(to_vector({at % size[0], at / size[0] % size[1], at / size[0] / size[1]}));
    const auto depth = [&](const Ellipsoid& shape) { return norm(shape.to_unit_sphere * (point - shape.centre)); };
    const auto is_near_edge = [&](const Ellipsoid& shape) { return std::abs(depth(shape) - 1) < 0.5; };
    if (depth(shapes[0]) > 0.7 || std::any_of(shapes.begin() + 1, shapes.end(), is_near_edge)) continue;
    worst = std::fmax(worst, std::abs(volume.samples[at] / density_at(shapes.data(), std::ssize(shapes), point) - 1));
  }
  return worst;
}

void write_image_as(const Path& path, const Image& image, PixelType type) {
  const ImageWriter writer(path, image.grid, {type});
  const auto store = [&](auto pixel) {
    const std::vector<decltype(pixel)> pixels(image.samples.begin(), image.samples.end());
    writer.write_stored(0, std::as_bytes(std::span(pixels)));
  };
  writer.reserve();
  if (type == PixelType::uint16) store(uint16_t{});
  if (type == PixelType::int16) store(int16_t{});
  if (type == PixelType::uint32) store(uint32_t{});
  if (type == PixelType::float32) store(float{});
  if (type == PixelType::float64) store(double{});
  writer.finish();
}

}  // namespace twinvox::test
