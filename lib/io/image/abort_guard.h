#pragma once

#include <functional>

#include "io/file/file.h"

namespace twinvox {

/// Makes a call that reads a file, and throws an InputError if it aborts. GDCM and ITK's PNG reader do so on damaged
/// input. Whatever the call held is leaked.
void read_guarded(const Path& path, const std::function<void()>& call);

}  // namespace twinvox
