#pragma once

#include "io/file/file.h"

namespace twinvox::cli {

/// Fills `folder` with links to an installation of FSL, except that the launchers stand in for its programs of the
/// same names. Doing it again, even from several processes at once, only brings the links up to date.
/// `fsl` may itself be an overlay. Returns the folder's absolute path.
Path make_fsl_overlay(const Path& fsl, const Path& launchers, const Path& folder);

}  // namespace twinvox::cli
