#include "apps/ct/rtk_options.h"
#include "jobs/ct_jobs.h"

namespace twinvox::cli {
namespace {

struct PhantomArguments {
  PhantomRequest request;
  Vec3 scale{128, 128, 128};
  std::vector<double> offset;
  GridOptions grid;
  OutputOptions output;
};

Vec3 scale_from(const Value& value) {
  const Vec3 scale = vector_from(value);
  if (scale.x * scale.y * scale.z == 0) throw InputError("--phantomscale must not be 0");
  return scale;
}

OptionGroup phantom_group(PhantomArguments& given) {
  return {"Phantom",
          {{"--phantomscale X,Y,Z", fmt::format("Length of the phantom's unit (default {})", given.scale.x),
            parsed(given.scale, scale_from), repeats},
           {"--offset X,Y,Z", "Shift, in the phantom's units", numbers(given.offset, 3), repeats},
           {"--noise SIGMA", "Add Gaussian noise", number(given.request.noise.deviation, {0})},
           seed_option(given.request.noise),
           config_option()}};
}

std::unique_ptr<Job> phantom_job(const PhantomArguments& given, const Arguments& arguments) {
  if (arguments.count(&given.request.noise.deviation) > 1)
    throw InputError("--noise and --gaussian mean the same; give only one");
  std::vector<double> offset = given.offset;
  offset.resize(3);
  PhantomRequest request = given.request;
  request.shapes = ct::shepp_logan(given.scale, {offset[0], offset[1], offset[2]});
  request.grid = given.grid.grid();
  request.output = given.output.image(given.grid.like());
  return make_job(request);
}

}  // namespace

Command phantom_projections_command(CommonOptions& /*common*/) {
  const auto given = std::make_shared<PhantomArguments>();
  ct::Noise& noise = given->request.noise;
  OptionGroup phantom = phantom_group(*given);
  phantom.options.insert(phantom.options.begin(), geometry_option(given->request.geometry));
  phantom.options.insert(
      phantom.options.end() - 2,
      {{"--gaussian SIGMA", "The same as --noise; with --poisson it adds to the counts", number(noise.deviation, {0})},
       poisson_option(noise)});
  return {.name = "phantom projections",
          .summary = "Project the Shepp-Logan phantom, like rtkprojectshepploganphantom.",
          .example = "twinvox phantom projections -g geometry.xml --size 256 --spacing 1.6 -o projections.mha",
          .groups = {phantom, given->grid.group(detector_title), given->output.group()},
          .make_job = [given](const Arguments& arguments) { return phantom_job(*given, arguments); }};
}

Command phantom_volume_command(CommonOptions& /*common*/) {
  const auto given = std::make_shared<PhantomArguments>();
  return {.name = "phantom volume",
          .summary = "Draw the Shepp-Logan phantom, like rtkdrawshepploganphantom.",
          .example = "twinvox phantom volume --size 256 --spacing 1 -o phantom.mha",
          .groups = {phantom_group(*given), given->grid.group("Volume"), given->output.group()},
          .make_job = [given](const Arguments& arguments) { return phantom_job(*given, arguments); }};
}

}  // namespace twinvox::cli
