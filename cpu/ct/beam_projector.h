#pragma once

#include "backend/ct_operations.h"
#include "cpu/ct/kept_pages.h"

namespace twinvox::cpu {

/// The footprint projector (maths/footprint.h) or its transpose.
void apply_by_beams(const Projection& task, KeptPages& scratch);

}  // namespace twinvox::cpu
