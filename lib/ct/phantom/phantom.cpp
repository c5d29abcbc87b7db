#include "ct/phantom/phantom.h"

#include <random>

#include "core/parallel.h"
#include "core/split_mix.h"

namespace twinvox::ct {
namespace {

struct Part {
  Vec3 semi_axes, centre;
  double rotation_degrees, density;
};

constexpr Part head_parts[] = {
    {{0.69, 0.90, 0.92}, {0, 0, 0}, 0, 2},
    {{0.6624, 0.88, 0.874}, {0, 0, 0}, 0, -0.98},
    {{0.41, 0.21, 0.16}, {-0.22, -0.25, 0}, 108, -0.02},
    {{0.31, 0.22, 0.11}, {0.22, -0.25, 0}, 72, -0.02},
    {{0.21, 0.50, 0.25}, {0, -0.25, 0.35}, 0, 0.02},
    {{0.046, 0.046, 0.046}, {0, -0.25, 0.10}, 0, 0.02},
    {{0.046, 0.02, 0.023}, {-0.08, -0.25, -0.65}, 0, 0.01},
    {{0.046, 0.02, 0.023}, {0.06, -0.25, -0.65}, 90, 0.01},
    {{0.056, 0.1, 0.04}, {0.06, 0.625, -0.105}, 90, 0.02},
    {{0.056, 0.1, 0.056}, {0, 0.625, 0.1}, 0, -0.02},
};

Vec3 scaled(const Vec3& a, const Vec3& by) { return {a.x * by.x, a.y * by.y, a.z * by.z}; }

double noisy(const Noise& noise, double value, SplitMix random) {
  const double gaussian = noise.deviation > 0 ? std::normal_distribution(0.0, noise.deviation)(random) : 0;
  if (noise.photons == 0) return value + gaussian;
  const double expected = std::clamp(noise.photons * std::exp(-noise.attenuation * value), 1e-30, 1e15);
  const auto count = static_cast<double>(std::poisson_distribution<int64_t>(expected)(random));
  return -std::log(std::max(1.0, std::max(1.0, count) + gaussian) / noise.photons) / noise.attenuation;
}

}  // namespace

std::vector<Ellipsoid> shepp_logan(const Vec3& scale, const Vec3& offset) {
  const Vec3 unscale{1 / scale.x, 1 / scale.y, 1 / scale.z};
  std::vector<Ellipsoid> shapes;
  for (const Part& part : head_parts) {
    Mat3 axes = axis_rotation(1, part.rotation_degrees);
    for (int axis = 0; axis < 3; ++axis) axes.rows[axis] = 1 / part.semi_axes[axis] * scaled(axes.rows[axis], unscale);
    shapes.push_back({scaled(part.centre + offset, scale), axes, part.density});
  }
  return shapes;
}

void project(Backend& backend, std::span<const Ellipsoid> shapes, const Geometry& geometry, const Grid& detector,
             Range views, std::span<float> pixels) {
  std::vector<ViewRays> rays;
  for (int64_t view = views.begin; view < views.end; ++view) rays.push_back(rays_of(geometry, view, detector));
  backend.ct().project_ellipsoids(shapes, rays, {detector.size[0], detector.size[1], views.size()}, pixels);
}

void add_noise(const Noise& noise, int64_t first_sample, std::span<float> samples) {
  if (noise.photons == 0 && noise.deviation == 0) return;
  const std::uint64_t stream = SplitMix{noise.seed}();
  const std::vector<Range> parts = split({0, std::ssize(samples)}, 16384);
  parallel_for(std::ssize(parts), [&](int64_t part) {
    for (int64_t at = parts[part].begin; at < parts[part].end; ++at) {
      samples[at] = static_cast<float>(noisy(noise, samples[at], {SplitMix{stream + first_sample + at}()}));
    }
  });
}

DrawPhantom::DrawPhantom(PhantomSettings settings, std::optional<Geometry> geometry, Sink& image,
                         Findings& /*findings*/)
    : settings_(std::move(settings)), geometry_(std::move(geometry)), image_(image) {
  if (geometry_) {
    check_detector(settings_.grid);
    settings_.grid.size[2] = std::ssize(geometry_->views);
  }
  image.set_layout(settings_.grid, 1);
  outline_ = {.units = settings_.grid.size[2], .share_granule = 1};
}

void DrawPhantom::compute(Range units, const Context& context) {
  const Grid& grid = settings_.grid;
  compute_planes(image_, units, context, [&](Range planes, std::span<float> samples) {
    const Stopwatch clock;
    if (geometry_) {
      project(context.backend, settings_.shapes, *geometry_, grid, planes, samples);
    } else {
      context.backend.ct().draw_ellipsoids(settings_.shapes, grid, planes, samples);
    }
    context.monitor.add_seconds(geometry_ ? "project" : "draw", clock.seconds());
    const HostStage stage(context.monitor, "noise");
    add_noise(settings_.noise, planes.begin * grid.size[0] * grid.size[1], samples);
  });
}

}  // namespace twinvox::ct
