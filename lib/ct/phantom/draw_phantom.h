#pragma once

#include "ct/phantom/phantom.h"
#include "operation/operation.h"

namespace twinvox::ct {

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
