#include "registration/probes.h"

#include "backend/registration_operations.h"
#include "registration/deformable/level_fit.h"
#include "registration/resample/fields.h"
#include "registration/resample/resample.h"

namespace twinvox {
namespace {

constexpr Int3 probed_size{23, 19, 17};
constexpr int probed_bins = 20;

/// From 0 to 1.
std::vector<float> ripples(int64_t count, double frequency) {
  std::vector<float> values(count);
  for (int64_t at = 0; at < count; ++at) values[at] = static_cast<float>(0.5 + 0.5 * std::sin(frequency * at));
  return values;
}

/// Two maps, under which some of the points miss a target that is partly trusted.
Probe matcher_probe(const char* operation, bool wants_slopes) {
  return {
      operation, 1e-4, [=](Backend& backend) {
        const std::vector<float> values = ripples(padded(probed_size).product(), 0.23),
                                 trust = ripples(std::ssize(values), 0.01);
        std::vector<registration::MatchPoint> points;
        for (int n = 0; n < 5000; ++n) {
          const auto wave = [&](double frequency) { return static_cast<float>(std::sin(frequency * n)); };
          points.push_back({10 * Float3{wave(1), wave(0.37), wave(0.011)}, std::abs(wave(0.7)), std::abs(wave(0.05))});
        }
        const std::vector<registration::IndexMap> maps{
            {{{1, 0, 0}, {0, 1, 0}, {0, 0, 1}}, {11, 9, 8}},
            {{{0.8F, 0.5F, 0}, {-0.5F, 0.8F, 0.1F}, {0, 0, 0.7F}}, {14, 7, 8}}};
        const auto matcher = backend.registration().open_matcher(
            {points, {probed_size, values.data(), trust.data(), 1, cubic_interpolator().basis}, probed_bins});
        const auto as_floats = [](const auto& numbers) { return std::vector<float>(numbers.begin(), numbers.end()); };
        return wants_slopes
                   ? as_floats(matcher->slopes(maps, ripples(std::ssize(maps) * probed_bins * probed_bins, 0.4)))
                   : as_floats(matcher->histograms(maps));
      }};
}

Probe resampler_probe(const char* operation, registration::Interpolation interpolation) {
  return {operation, 1e-5, [=](Backend& backend) {
            const Grid from = centred_grid({probed_size.x, probed_size.y, probed_size.z}, {1, 1, 2}),
                       to = centred_grid({31, 18, 21}, {0.9, 1.3, 1.5});
            const std::vector<float> values = ripples(from.samples(), 0.9);
            std::vector<float> result(to.samples());
            backend.registration()
                .open_resampler({probed_size, values, interpolation, -1})
                ->resample(registration::grid_map(to, {rotation_from_vector({0.2, -0.1, 0.3})}, from), {31, 18, 21},
                           result);
            return result;
          }};
}

/// A deformation that is rough enough to meet the penalty on folds.
registration::Deformation rough_deformation(const Grid& grid, float most_mm) {
  registration::Deformation deformation(grid, {rotation_from_vector({0.1, 0, -0.05})}, 4);
  deformation.coefficients = ripples(std::ssize(deformation.coefficients), 1.7);
  for (float& value : deformation.coefficients) value = most_mm * (2 * value - 1);
  return deformation;
}

Probe deformation_probe(const char* operation, double tolerance, registration::Contrast contrast) {
  return {operation, tolerance, [=](Backend& backend) {
            using namespace registration;
            const Grid grid = centred_grid({probed_size.x, probed_size.y, probed_size.z}, {1, 1, 1});
            const std::vector<float> one = ripples(grid.samples(), 0.23), other = ripples(grid.samples(), 0.2301);
            Pyramid fixed({"fixed", grid, one}, 1, true), moving({"moving", grid, other}, 1, true);
            Deformation deformation = rough_deformation(grid, 1.5F);
            LevelFit fit(backend.loops("deforming"), {fixed, moving, deformation, 1, 2}, fixed.level(0),
                         moving.level(0), deformation);
            return fit.cost(contrast, {0.01, 0.001, 1}).second;
          }};
}

/// Through a field, a rotation and the inverse of the field.
Probe warp_probe() {
  return {"resample: fields", 1e-5, [](Backend& backend) {
            using namespace registration;
            const Grid grid = centred_grid({probed_size.x, probed_size.y, probed_size.z}, {1, 1, 2});
            const Warp field = rough_deformation(grid, 0.5F).field();
            const Warp warp = field.then(Affine{rotation_from_vector({0, 0.1, 0})}).then(field.inverse());
            Monitor monitor;
            MemoryStore store;
            Limits limits;
            const DisplacementField whole = field_of(warp, grid, {backend, limits, monitor, store});
            const std::vector<float> values = ripples(grid.samples(), 0.9);
            std::vector<float> result(grid.samples());
            Loops& loops = backend.loops("resampling");
            const WarpedSource source({probed_size, values, Interpolation::spline, -1}, grid, loops, limits);
            warp_planes(whole, grid, {0, grid.size[2]}, loops, limits, monitor,
                        [&](Range, const Buffer<Vec3>& positions) { source.sample(positions, result); });
            return result;
          }};
}

}  // namespace

std::vector<Probe> registration_probes() {
  using enum registration::Interpolation;
  return {matcher_probe("register: histograms", false), matcher_probe("register: slopes", true),
          deformation_probe("register: local correlation", 1e-3, registration::Contrast::same),
          // A few descriptors are rounded the other way.
          deformation_probe("register: self-similarity", 3e-3, registration::Contrast::different), warp_probe(),
          resampler_probe("resample: nearest", nearest), resampler_probe("resample: linear", linear),
          resampler_probe("resample: spline", spline)};
}

}  // namespace twinvox
