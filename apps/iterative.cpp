#include "apps/command.h"
#include "apps/rtk_options.h"
#include "core/error.h"
#include "jobs/iterative_jobs.h"

namespace twinvox {
namespace {

constexpr std::string_view refused_help = "Refused";

Option refused_option(const char* name, char letter = 0) { return {name, "VALUE", std::string(refused_help), letter}; }

OptionGroup rtk_projector_group(std::vector<Option> options) {
  options.insert(options.end(), {{"fp", "NAME", "Joseph; others are refused", 'f'}, config_option()});
  for (const char* name : {"attenuationmap", "sigmazero", "alphapsf", "inferiorclipimage", "superiorclipimage"})
    options.push_back(refused_option(name));
  return {"From RTK", options};
}

OptionGroup rtk_iteration_group(std::vector<Option> options) {
  options.insert(options.end(), {{"bp", "NAME", "Joseph, the projector's transpose; others are refused", 'b'},
                                 refused_option("step"),
                                 refused_option("output-every"),
                                 refused_option("iteration-file-name")});
  return rtk_projector_group(options);
}

OptionGroup iterations_group(std::vector<Option> options) {
  options.insert(options.begin(), {{"niterations", "N", "Iterations (default 5)", 'n'},
                                   {"input", "FILE", "Start from this volume, and on its grid (default zeros)", 'i'},
                                   {"nodisplaced", "", "Apply no displaced-detector weights"}});
  return {"Reconstruction", options};
}

void refuse_unsupported(const Arguments& arguments, const OptionGroup& from_rtk) {
  arguments.choice("fp", {"Joseph"});
  for (const Option& option : from_rtk.options) {
    if (option.help == refused_help && arguments.has(option.name))
      throw InputError("--{} is not supported; leave it out, or use RTK for this scan", option.name);
  }
}

IterativeRequest iterations_from(const Arguments& arguments, const OptionGroup& from_rtk) {
  refuse_unsupported(arguments, from_rtk);
  arguments.choice("bp", {"Joseph"});
  return {.projections = projections_from(arguments),
          .volume = grid_from(arguments),
          .start = arguments.text("input"),
          .output = output_from(arguments),
          .iterations = arguments.integer("niterations", {1, 100'000}).value_or(5),
          .displaced_weights = !arguments.has("nodisplaced")};
}

OptionGroup rtk_project_group() {
  return rtk_projector_group(
      {running_option({"lowmem", "", "Compute a few views at a time, as twinvox always does", 'l'}),
       refused_option("step", 's'), refused_option("poisson"), refused_option("gaussian")});
}

OptionGroup rtk_sart_group() {
  return rtk_iteration_group({refused_option("reset_nesterov"), refused_option("signal"),
                              refused_option("windowcenter", 'c'), refused_option("windowwidth", 'w'),
                              refused_option("windowshape", 's')});
}

OptionGroup rtk_cg_group() {
  return rtk_iteration_group(
      {running_option({"nocudacg", "", "No effect; the solver's vectors stay on the GPU if they fit"}),
       running_option({"time", "", "No effect; the report always has the times", 't'})});
}

std::unique_ptr<Job> project_job(const Arguments& arguments) {
  refuse_unsupported(arguments, rtk_project_group());
  return make_job(ProjectRequest{arguments.text("input"), arguments.text("geometry"), grid_from(arguments),
                                 output_from(arguments)});
}

std::unique_ptr<Job> sart_job(const Arguments& arguments) {
  IterativeRequest request = iterations_from(arguments, rtk_sart_group());
  request.sart = {.relaxation = arguments.number("lambda", {0, 2}).value_or(0.3),
                  .subset_views = arguments.integer("nprojpersubset", {1, ct::max_views}).value_or(1),
                  .positive = arguments.has("positivity"),
                  .least_divisor = arguments.number("divisionthreshold", {0}).value_or(1e-5)};
  return make_job(request);
}

std::unique_ptr<Job> cg_job(const Arguments& arguments) {
  IterativeRequest request = iterations_from(arguments, rtk_cg_group());
  request.penalties = {.tikhonov = arguments.number("tikhonov", {0, 1e12}).value_or(0),
                       .laplacian = arguments.number("gamma", {0, 1e12}).value_or(0),
                       .variation = arguments.number("tv", {0, 1e12}).value_or(0),
                       .smoothing = arguments.number("tv-smoothing", {1e-12, 1e12}).value_or(1e-3)};
  request.pixel_weights = arguments.text("weights");
  request.penalty_weights = arguments.text("regweights");
  request.mask = arguments.text("mask");
  return make_job(request);
}

}  // namespace

Command project_command() {
  return {.name = "project",
          .summary = "Project a volume, like rtkforwardprojections.",
          .example = "twinvox project -i volume.mha -g geometry.xml --size 256 --spacing 1.6 -o projections.mha",
          .groups = {{"Input", {{"input", "FILE", "The volume", 'i', true}, geometry_option()}},
                     grid_group("Detector (the third size is the number of views)"),
                     output_group(),
                     rtk_project_group()},
          .make_job = project_job};
}

Command sart_command() {
  const OptionGroup method = iterations_group(
      {{"lambda", "FACTOR", "Relaxation (default 0.3)", 'l'},
       {"nprojpersubset", "N", "Views in each update (default 1)"},
       {"positivity", "", "Set negative voxels to zero after each update"},
       {"divisionthreshold", "LENGTH", "Leave out rays and voxels with no more weight than this (default 1e-5)"}});
  return {.name = "sart",
          .summary = "Reconstruct a CT scan by SART, like rtksart.",
          .example = "twinvox sart -p . -r projections.mha -g geometry.xml --size 256 --positivity -o volume.mha",
          .groups = {projections_group(), grid_group("Volume"), output_group(), method, rtk_sart_group()},
          .make_job = sart_job};
}

Command cg_command() {
  const OptionGroup method = iterations_group(
      {{"tikhonov", "WEIGHT", "Penalty on squared values (default 0)"},
       {"gamma", "WEIGHT", "Penalty on squared differences between neighbours (default 0)"},
       {"tv", "WEIGHT", "Total-variation penalty, which keeps edges (default 0)"},
       {"tv-smoothing", "VALUE", "Differences below this count as noise, not as edges (default 0.001)"},
       {"weights", "FILE", "How far each pixel counts: a stack of the projections' size", 'w'},
       {"regweights", "FILE", "How far the penalties count at each voxel"},
       {"mask", "FILE", "Voxels that are zero in this volume keep their starting value", 'm'}});
  return {.name = "cg",
          .summary = "Reconstruct a CT scan by conjugate gradients, like rtkconjugategradient.",
          .example = "twinvox cg -p . -r projections.mha -g geometry.xml --size 256 -n 30 -o volume.mha",
          .groups = {projections_group(), grid_group("Volume"), output_group(), method, rtk_cg_group()},
          .make_job = cg_job};
}

}  // namespace twinvox
