#include <fmt/printf.h>

#include <regex>

#include "apps/cli/command.h"
#include "apps/ct/rtk_options.h"
#include "core/error.h"
#include "jobs/iterative_jobs.h"

namespace twinvox {
namespace {

constexpr std::string_view refused_help = "Refused";

Option refused_option(const char* name, char letter = 0) { return {name, "VALUE", std::string(refused_help), letter}; }

/// The options that all three share come after a command's own.
OptionGroup rtk_projector_group(std::vector<Option> options) {
  options.insert(options.end(),
                 {{"inferiorclipimage", "FILE", "Where each pixel's ray starts, from 0 at the source to 1 (CPU only)"},
                  {"superiorclipimage", "FILE", "Where each pixel's ray ends, likewise"},
                  config_option()});
  for (const char* name : {"attenuationmap", "sigmazero", "alphapsf"}) options.push_back(refused_option(name));
  return {"From RTK", options};
}

Option step_option(char letter = 0) {
  return {"step", "LENGTH", "Between the samples of CudaRayCast (default: the smallest voxel spacing)", letter};
}

OptionGroup rtk_iteration_group(std::vector<Option> options) {
  options.insert(
      options.begin(),
      {{"fp", "NAME", "Joseph (default), or on the CPU only CudaRayCast", 'f'},
       {"bp", "NAME", "Joseph (default), or on the CPU only VoxelBasedBackProjection, CudaVoxelBased or CudaRayCast",
        'b'},
       step_option(),
       {"output-every", "N", "Keep the volume of every Nth iteration; these files appear with the output"},
       {"iteration-file-name", "PATTERN", "Their names, with %d or %03d for the count (default iter%d.mha)"}});
  return rtk_projector_group(options);
}

OptionGroup iterations_group(std::vector<Option> options) {
  options.insert(
      options.begin(),
      {{"niterations", "N", "Iterations (default 5)", 'n'},
       {"input", "FILE", "Start from this volume, and on its grid (default zeros)", 'i'},
       {"nodisplaced", "", "Apply no displaced-detector weights"},
       {"overhang", "solve|ignore",
        "solve (default) also solves for what the rays cross around the volume; ignore does not, like RTK"}});
  return {"Reconstruction", options};
}

ProjectorRequest projector_from(const Arguments& arguments, const OptionGroup& from_rtk,
                                const std::vector<std::string>& forward_names) {
  for (const Option& option : from_rtk.options) {
    if (option.help == refused_help && arguments.has(option.name))
      throw InputError("--{} is not supported; leave it out, or use RTK for this scan", option.name);
  }
  const std::string forward = arguments.choice("fp", forward_names);
  const std::string backward =
      arguments.choice("bp", {"Joseph", "VoxelBasedBackProjection", "CudaVoxelBased", "CudaRayCast"});
  return {.choice = {.forward = forward == "Joseph" ? ct::RaySum::joseph
                                : forward == "MIP"  ? ct::RaySum::maximum
                                                    : ct::RaySum::ray_cast,
                     .backward = backward == "Joseph"        ? ct::Backprojection::joseph
                                 : backward == "CudaRayCast" ? ct::Backprojection::ray_cast
                                                             : ct::Backprojection::voxel_based,
                     .step = arguments.number("step", {0, 1e12}).value_or(0)},
          .near_clip = arguments.text("inferiorclipimage"),
          .far_clip = arguments.text("superiorclipimage")};
}

std::map<int64_t, Path> snapshots_from(const Arguments& arguments, int64_t iterations) {
  constexpr int64_t most = 10'000;
  const int64_t every = arguments.integer("output-every", {0}).value_or(0);
  if (every == 0) return {};
  if (iterations / every > most) throw InputError("--output-every would write over {} volumes; raise it", most);
  const std::string pattern = arguments.text("iteration-file-name", "iter%d.mha");
  if (pattern.size() > 4096 || !std::regex_match(pattern, std::regex("([^%]|%%)*%[0-9]{0,2}[diu]([^%]|%%)*")))
    throw InputError("--iteration-file-name needs one %d for the count, as in iter%03d.mha; write any other % as %%");
  std::map<int64_t, Path> snapshots;
  for (int64_t done = every; done <= iterations; done += every) snapshots[done] = fmt::sprintf(pattern, done);
  return snapshots;
}

IterativeRequest iterations_from(const Arguments& arguments, const OptionGroup& from_rtk) {
  const ProjectorRequest projector = projector_from(arguments, from_rtk, {"Joseph", "CudaRayCast"});
  const int64_t iterations = arguments.integer("niterations", {1, 100'000}).value_or(5);
  return {.projections = projections_from(arguments),
          .volume = grid_from(arguments),
          .start = arguments.text("input"),
          .position = position_from(arguments),
          .solves_overhang = arguments.choice("overhang", {"solve", "ignore"}) == "solve",
          .output = output_from(arguments),
          .iterations = iterations,
          .snapshots = snapshots_from(arguments, iterations),
          .projector = projector,
          .displaced_weights = !arguments.has("nodisplaced")};
}

OptionGroup rtk_project_group() {
  return rtk_projector_group(
      {{"fp", "NAME", "Joseph (default), or on the CPU only CudaRayCast or MIP", 'f'},
       step_option('s'),
       running_option({"lowmem", "", "Compute a few views at a time, as twinvox always does", 'l'})});
}

OptionGroup rtk_sart_group() {
  return rtk_iteration_group(
      {{"reset_nesterov", "N", "Carry momentum through N subsets at a time (CPU only; default 1, for none)"},
       refused_option("signal"),
       refused_option("windowcenter", 'c'),
       refused_option("windowwidth", 'w'),
       refused_option("windowshape", 's')});
}

OptionGroup rtk_cg_group() {
  return rtk_iteration_group(
      {running_option({"nocudacg", "", "No effect; the solver's vectors stay on the GPU if they fit"}),
       running_option({"time", "", "No effect; the report always has the times", 't'})});
}

std::unique_ptr<Job> project_job(const Arguments& arguments) {
  const ProjectorRequest projector = projector_from(arguments, rtk_project_group(), {"Joseph", "CudaRayCast", "MIP"});
  return make_job(ProjectRequest{arguments.text("input"), arguments.text("geometry"), grid_from(arguments),
                                 output_from(arguments), projector, noise_from(arguments), position_from(arguments)});
}

std::unique_ptr<Job> sart_job(const Arguments& arguments) {
  IterativeRequest request = iterations_from(arguments, rtk_sart_group());
  request.sart = {.relaxation = arguments.number("lambda", {0, 2}).value_or(0.3),
                  .subset_views = arguments.integer("nprojpersubset", {1, ct::max_views}).value_or(1),
                  .positive = arguments.has("positivity")};
  request.least_divisor = arguments.number("divisionthreshold", {0});
  request.momentum_subsets = arguments.integer("reset_nesterov", {1}).value_or(1);
  request.sart_variation = arguments.number("tv", {0, 1e12}).value_or(0);
  return make_job(request);
}

std::unique_ptr<Job> cg_job(const Arguments& arguments) {
  IterativeRequest request = iterations_from(arguments, rtk_cg_group());
  if (arguments.has("tv-smoothing") && !arguments.has("tv")) throw InputError("--tv-smoothing needs --tv");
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
          .groups = {{"Input", {{"input", "FILE", "The volume", 'i', true}, geometry_option(), position_option()}},
                     grid_group("Detector (the third size is the number of views)"),
                     output_group(),
                     {"Noise",
                      {{"gaussian", "SIGMA", "Add Gaussian noise; with --poisson it adds to the counts"},
                       poisson_option(),
                       seed_option()}},
                     rtk_project_group()},
          .make_job = project_job};
}

Command sart_command() {
  const OptionGroup method = iterations_group(
      {{"lambda", "FACTOR", "Relaxation, up to 2, or 1 with a displaced detector (default 0.3)", 'l'},
       {"nprojpersubset", "N", "Views in each update (default 1)"},
       {"positivity", "", "Set negative voxels to zero after each update"},
       {"tv", "WEIGHT", "Reduce the total variation after each iteration; about the noise to remove (default 0)"},
       {"divisionthreshold", "LENGTH",
        "Leave out rays and voxels with no more weight than this (default 1e-5 of a voxel)"}});
  return {.name = "sart",
          .summary = "Reconstruct a CT scan by SART, like rtksart.",
          .example = "twinvox sart -p . -r projections.mha -g geometry.xml --size 256 --positivity -o volume.mha",
          .groups = {projections_group(), volume_group(), output_group(), method, rtk_sart_group()},
          .make_job = sart_job};
}

Command cg_command() {
  const OptionGroup method = iterations_group(
      {{"tikhonov", "WEIGHT", "Penalty on squared values (default 0)"},
       {"gamma", "WEIGHT", "Penalty on the squared gradient, per unit of length (default 0)"},
       {"tv", "WEIGHT", "Total-variation penalty, which keeps edges (default 0)"},
       {"tv-smoothing", "VALUE", "Differences below this count as noise, not as edges (default 0.001)"},
       {"weights", "FILE", "How far each pixel counts: a stack of the projections' size", 'w'},
       {"regweights", "FILE", "How far the penalties count at each voxel"},
       {"mask", "FILE", "Voxels that are zero in this volume keep their starting value", 'm'}});
  return {.name = "cg",
          .summary = "Reconstruct a CT scan by conjugate gradients, like rtkconjugategradient.",
          .example = "twinvox cg -p . -r projections.mha -g geometry.xml --size 256 -n 30 -o volume.mha",
          .groups = {projections_group(), volume_group(), output_group(), method, rtk_cg_group()},
          .make_job = cg_job};
}

}  // namespace twinvox
