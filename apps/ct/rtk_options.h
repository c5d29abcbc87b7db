#pragma once

#include "apps/cli/arguments.h"
#include "ct/phantom/phantom.h"
#include "jobs/image_job.h"
#include "jobs/projections.h"

// The groups of options that RTK's programs share.

namespace twinvox {

Option list_option(const char* name, const char* value, const char* help);
/// An option that only says how to run.
Option running_option(Option option);
Option geometry_option();
Option config_option();
Option hardware_option();

/// Entries that a list lacks repeat its first.
std::optional<Vec3> vector_from(const Arguments& arguments, const std::string& name, Bounds bounds = {});

OptionGroup projections_group();
ProjectionsRequest projections_from(const Arguments& arguments);

OptionGroup grid_group(const char* title);
Grid grid_from(const Arguments& arguments);

/// With --patient-position.
OptionGroup volume_group();
Option position_option();
std::optional<ct::PatientPosition> position_from(const Arguments& arguments);

Option seed_option();
Option poisson_option();
/// From those two, and from --gaussian or --noise.
ct::Noise noise_from(const Arguments& arguments);

OptionGroup output_group();
ImageOutput output_from(const Arguments& arguments);

}  // namespace twinvox
