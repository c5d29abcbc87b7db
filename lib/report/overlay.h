#pragma once

#include "io/file/file.h"
#include "registration/linear/registered_pair.h"

// Axial, coronal and sagittal slices of a registration, with the fixed image in magenta and the moving one in green.

namespace twinvox {

/// A row before and a row after. A deformation gets a third, with a grid that has moved with the moving image.
void write_overlay(const Path& path, const registration::Overlay& overlay);

/// The same as a page, with the figures and the change of volume.
std::string registration_page(const std::string& title, const registration::Overlay& overlay);

}  // namespace twinvox
