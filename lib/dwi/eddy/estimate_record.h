#pragma once

#include "dwi/eddy/estimation.h"
#include "operation/store.h"

// The record holds every bit, so that a resumed run ends as an uninterrupted one does.

namespace twinvox {

void save_estimate(Store& store, const std::string& name, const Estimate& estimate);
std::optional<Estimate> load_estimate(const Store& store, const std::string& name);

}  // namespace twinvox
