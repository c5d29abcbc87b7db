#pragma once

#include "backend/projection.h"
#include "cpu/kept_pages.h"

namespace twinvox::cpu {

/// Joseph's projector or its transpose, for detector columns that run about along the volume's second axis.
/// Returns false, having done nothing, for any other geometry. It copies the volume into `scratch`.
bool apply_by_fans(const Projection& task, KeptPages& scratch);

}  // namespace twinvox::cpu
