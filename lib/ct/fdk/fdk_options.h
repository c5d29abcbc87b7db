#pragma once

#include "ct/fdk/ramp.h"
#include "ct/fdk/redundancy.h"

namespace twinvox::ct {

struct FdkOptions {
  RedundancyOptions redundancy;
  RampOptions ramp;
  /// The caller fits or masks the volume, and needs no warning that it reaches past the ends of a helix.
  bool minds_field_of_view = false;
};

}  // namespace twinvox::ct
