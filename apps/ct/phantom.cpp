#include "apps/cli/command.h"
#include "apps/ct/rtk_options.h"
#include "core/error.h"
#include "jobs/ct_jobs.h"

namespace twinvox {
namespace {

OptionGroup phantom_group() {
  return {"Phantom",
          {list_option("phantomscale", "X,Y,Z", "Length of the phantom's unit (default 128)"),
           list_option("offset", "X,Y,Z", "Shift, in the phantom's units"),
           {"noise", "SIGMA", "Add Gaussian noise"},
           seed_option(),
           config_option()}};
}

std::unique_ptr<Job> phantom_job(const Arguments& arguments) {
  const Vec3 scale = vector_from(arguments, "phantomscale").value_or(Vec3{128, 128, 128});
  if (scale.x * scale.y * scale.z == 0) throw InputError("--phantomscale must not be 0");
  std::vector<double> offset = arguments.numbers("offset", 3);
  offset.resize(3);
  return make_job(PhantomRequest{.shapes = ct::shepp_logan(scale, {offset[0], offset[1], offset[2]}),
                                 .grid = grid_from(arguments),
                                 .geometry = arguments.text("geometry"),
                                 .noise = noise_from(arguments),
                                 .output = output_from(arguments)});
}

}  // namespace

Command phantom_projections_command() {
  OptionGroup phantom = phantom_group();
  phantom.options.insert(phantom.options.begin(), geometry_option());
  phantom.options.insert(
      phantom.options.end() - 2,
      {{"gaussian", "SIGMA", "The same as --noise; with --poisson it adds to the counts"}, poisson_option()});
  return {.name = "phantom projections",
          .summary = "Project the Shepp-Logan phantom, like rtkprojectshepploganphantom.",
          .example = "twinvox phantom projections -g geometry.xml --size 256 --spacing 1.6 -o projections.mha",
          .groups = {phantom, grid_group("Detector (the third size is the number of views)"), output_group()},
          .make_job = phantom_job};
}

Command phantom_volume_command() {
  return {.name = "phantom volume",
          .summary = "Draw the Shepp-Logan phantom, like rtkdrawshepploganphantom.",
          .example = "twinvox phantom volume --size 256 --spacing 1 -o phantom.mha",
          .groups = {phantom_group(), grid_group("Volume"), output_group()},
          .make_job = phantom_job};
}

}  // namespace twinvox
