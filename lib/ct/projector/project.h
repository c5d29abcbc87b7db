#pragma once

#include "ct/geometry/geometry.h"
#include "ct/phantom/phantom.h"
#include "ct/projector/projector_inputs.h"

namespace twinvox::ct {

struct ProjectSettings {
  Grid detector;
  Noise noise;
  std::optional<PatientPosition> position;  ///< With one, the volume is in the patient's frame.
};

/// Simulates a scan of a volume. The units are views.
class Project final : public Operation {
 public:
  Project(const Source& volume, Geometry geometry, const std::string& geometry_name, ProjectorInputs rays,
          const ProjectSettings& settings, Sink& projections, Findings& findings);

  void prepare(const Context& context) override;
  void compute(Range units, const Context& context) override;

 private:
  const Source& volume_;
  Grid placed_;  // In the gantry's frame.
  Geometry geometry_;
  ProjectorInputs rays_;
  Noise noise_;
  Sink& projections_;
};

}  // namespace twinvox::ct
