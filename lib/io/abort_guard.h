#pragma once

#include <functional>

namespace twinvox {

/// Runs a call into a library that aborts on damaged input, as GDCM and ITK's PNG reader do. Returns false if it
/// aborted. Whatever the call held is then leaked, so the caller should give up with an error.
bool runs_without_abort(const std::function<void()>& call);

}  // namespace twinvox
