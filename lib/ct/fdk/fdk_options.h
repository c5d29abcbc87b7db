#pragma once

#include "ct/fdk/ramp.h"
#include "ct/fdk/redundancy.h"

namespace twinvox::ct {

enum class FdkMethod { direct, fourier };

struct FdkOptions {
  RedundancyOptions redundancy;
  RampOptions ramp;
  /// The caller fits or masks the volume, and needs no warning that it reaches past the ends of a helix.
  bool minds_field_of_view = false;
  FdkMethod method = FdkMethod::direct;
};

}  // namespace twinvox::ct
