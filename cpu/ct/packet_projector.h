#pragma once

#include "backend/ct_operations.h"
#include "cpu/ct/kept_pages.h"

namespace twinvox::cpu {

/// Joseph's projector or its transpose for some of a task's views, which may have any pose.
void apply_by_packets(const Projection& task, std::span<const int64_t> views, KeptPages& scratch);

}  // namespace twinvox::cpu
