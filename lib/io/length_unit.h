#pragma once

#include "io/stored_image.h"

namespace twinvox {

/// The millimetres in a unit of length that a header names; nothing if it names none. One that is unknown is an
/// InputError.
std::optional<double> millimetres_in(std::string_view unit, const Path& file);

}  // namespace twinvox
