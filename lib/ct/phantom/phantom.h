#pragma once

#include "backend/ct_operations.h"
#include "ct/geometry/geometry.h"
#include "operation/operation.h"

namespace twinvox::ct {

/// The head of Shepp and Logan (1974), in RTK's 3D form. A world point is scale ∘ (phantom point + offset).
std::vector<Ellipsoid> shepp_logan(const Vec3& scale, const Vec3& offset = {});

/// Exact line integrals through the centres of the pixels of some views.
void project(Backend& backend, std::span<const Ellipsoid> shapes, const Geometry& geometry, const Grid& detector,
             Range views, std::span<float> pixels);

struct Noise {
  double photons = 0;            ///< Poisson noise for this open-beam count; 0 for none.
  double attenuation = 0.01879;  ///< Of unit density, per unit length.
  double deviation = 0;          ///< Gaussian noise: on the counts if there are any, else on the values.
  std::uint64_t seed = 0;
};

/// A sample's noise depends only on the seed and its place in the image, of which `first_sample` is the first's.
void add_noise(const Noise& noise, int64_t first_sample, std::span<float> samples);

struct PhantomSettings {
  std::vector<Ellipsoid> shapes;
  Grid grid;
  Noise noise;
};

/// Draws ellipsoids on a grid or, given a geometry, their exact projections on that detector. The units are planes.
class DrawPhantom final : public Operation {
 public:
  DrawPhantom(PhantomSettings settings, std::optional<Geometry> geometry, Sink& image, Findings& findings);

  void compute(Range units, const Context& context) override;

 private:
  PhantomSettings settings_;
  std::optional<Geometry> geometry_;
  Sink& image_;
};

}  // namespace twinvox::ct
