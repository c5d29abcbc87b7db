#pragma once

#include "backend/column_layout.h"
#include "cpu/backend.h"

namespace twinvox {

/// The CPU's filter, for a method that filters on the host whichever backend then backprojects.
inline constexpr auto filter_on_host = cpu::filter_view;

}  // namespace twinvox
