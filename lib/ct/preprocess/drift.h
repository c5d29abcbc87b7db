#pragma once

#include <vector>

#include "operation/source.h"

namespace twinvox::ct {

/// What each view's line integrals are in air, which shows how the source's intensity has drifted. It reads a few rows
/// of each. Throws an InputError, which says `name`, if no pixels see air throughout.
std::vector<float> find_drift(const Source& integrals, const std::string& name);

}  // namespace twinvox::ct
