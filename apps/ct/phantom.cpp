#include "ct/phantom/phantom.h"
#include "apps/ct/rtk_options.h"
#include "io/scanner/geometry_vectors.h"

namespace twinvox::cli {
namespace {

// Rounding can move a sample across a surface, or change a Poisson count by one.
constexpr double phantom_tolerance = 1e-4;

struct PhantomArguments {
  Path geometry;
  bool is_parallel = false;
  ct::Noise noise;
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
           {"--noise SIGMA", "Add Gaussian noise", number(given.noise.deviation, {0})},
           seed_option(given.noise),
           config_option()}};
}

void phantom_job(const PhantomArguments& given, const Arguments& arguments, Job& job) {
  if (arguments.count(&given.noise.deviation) > 1)
    throw InputError("--noise and --gaussian mean the same; give only one");
  std::vector<double> offset = given.offset;
  offset.resize(3);
  job.add_inputs({given.geometry});
  std::optional<ct::Geometry> geometry;
  if (!given.geometry.empty()) geometry = read_any_geometry(given.geometry, given.is_parallel, job.findings);
  const ct::PhantomSettings settings{ct::shepp_logan(given.scale, {offset[0], offset[1], offset[2]}),
                                     geometry ? given.grid.detector(*geometry, arguments, job) : given.grid.grid(job),
                                     given.noise};
  job.set_operation<ct::DrawPhantom>(settings, std::move(geometry), given.output.open(job, phantom_tolerance));
}

}  // namespace

Command phantom_projections_command(CommonOptions& /*common*/) {
  const auto given = std::make_shared<PhantomArguments>();
  ct::Noise& noise = given->noise;
  OptionGroup phantom = phantom_group(*given);
  phantom.options.insert(phantom.options.begin(),
                         {geometry_option(given->geometry), parallel_option(given->is_parallel)});
  phantom.options.insert(
      phantom.options.end() - 2,
      {{"--gaussian SIGMA", "The same as --noise; with --poisson it adds to the counts", number(noise.deviation, {0})},
       poisson_option(noise)});
  return {.name = "phantom projections",
          .summary = "Project the Shepp-Logan phantom, like rtkprojectshepploganphantom.",
          .example = "twinvox phantom projections -g geometry.xml --size 256 --spacing 1.6 -o projections.mha",
          .groups = {phantom, given->grid.group(detector_title), given->output.group()},
          .make_job = [given](const Arguments& arguments, Job& job) { phantom_job(*given, arguments, job); }};
}

Command phantom_volume_command(CommonOptions& /*common*/) {
  const auto given = std::make_shared<PhantomArguments>();
  return {.name = "phantom volume",
          .summary = "Draw the Shepp-Logan phantom, like rtkdrawshepploganphantom.",
          .example = "twinvox phantom volume --size 256 --spacing 1 -o phantom.mha",
          .groups = {phantom_group(*given), given->grid.group("Volume"), given->output.group()},
          .make_job = [given](const Arguments& arguments, Job& job) { phantom_job(*given, arguments, job); }};
}

}  // namespace twinvox::cli
