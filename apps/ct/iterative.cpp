#include <fmt/printf.h>
#include <regex>

#include "apps/ct/rtk_options.h"
#include "ct/iterative/iterative.h"
#include "ct/projector/project.h"
#include "io/scanner/geometry_vectors.h"

namespace twinvox::cli {
namespace {

/// How far the backends may differ in what a projector computes.
constexpr double projector_tolerance = 1e-4;

/// Rounding may make one backend stop an iteration before the other.
double mbir_tolerance(const ct::MbirOptions& options) { return projector_tolerance + options.tolerance; }

/// An image that applies sample by sample, wherever its header puts it. Null if there is none.
const Source* values_in(const Path& path, Job& job) { return path.empty() ? nullptr : &job.volume(path, false); }

struct ProjectorOptions {
  ct::ProjectorRequest choice;
  Path near_clip, far_clip;

  ct::ProjectorInputs open(Job& job) const { return {choice, values_in(near_clip, job), values_in(far_clip, job)}; }
};

Option refused_rtk_option(const char* form) {
  return {form, "Refused", refused("is not supported; leave it out, or use RTK for this scan")};
}

/// The options that all three commands share come after a command's own.
OptionGroup rtk_projector_group(ProjectorOptions& projector, const std::vector<Option>& own) {
  return OptionGroup{"From RTK", own}.add(
      {{"--inferiorclipimage FILE", "Where each pixel's ray starts, from 0 at the source to 1 (CPU only)",
        input(projector.near_clip)},
       {"--superiorclipimage FILE", "Where each pixel's ray ends, likewise", input(projector.far_clip)},
       config_option(),
       refused_rtk_option("--attenuationmap VALUE"),
       refused_rtk_option("--sigmazero VALUE"),
       refused_rtk_option("--alphapsf VALUE")});
}

struct ProjectArguments {
  ct::ProjectSettings settings;
  Path volume, geometry;
  bool is_parallel = false;
  ProjectorOptions projector{{.reconstructs = false}};
  GridOptions detector;
  OutputOptions output;
};

void project_job(const ProjectArguments& given, const Arguments& arguments, Job& job) {
  FileSink& projections = given.output.open(job, projector_tolerance);
  const Source& volume = job.volume(given.volume);
  ct::Geometry geometry = read_any_geometry(given.geometry, given.is_parallel, job.findings);
  const ct::ProjectorInputs rays = given.projector.open(job);
  job.add_inputs({given.geometry});
  ct::ProjectSettings settings = given.settings;
  settings.detector = given.detector.detector(geometry, arguments, job);
  job.set_operation<ct::Project>(volume, std::move(geometry), given.geometry, rays, settings, projections);
}

struct IterativeArguments : SolverOptions {
  ProjectorOptions projector;
  ProjectionOptions projections;
  VolumeOptions volume{settings};
  OutputOptions output;
  int64_t snapshot_interval = 0;
  std::string snapshot_pattern = "iter%d.mha";
};

/// Those of sart and cg, with a command's own options for its method and from RTK.
std::vector<OptionGroup> iterative_groups(IterativeArguments& given, const std::vector<Option>& method,
                                          const std::vector<Option>& own_from_rtk) {
  OptionGroup from_rtk{"", projector_pair_options(given.projector.choice)};
  from_rtk.add({{"--output-every N", "Keep the volume of every Nth iteration; these files appear with the output",
                 integer(given.snapshot_interval, {0})},
                {"--iteration-file-name PATTERN", "Their names, with %d or %03d for the count (default {})",
                 text(given.snapshot_pattern)}});
  return {given.projections.group(), given.volume.group(), given.output.volume_group(),
          OptionGroup{"Reconstruction", method}.add(given.volume.corrections(added_later)),
          rtk_projector_group(given.projector, from_rtk.add(own_from_rtk).options)};
}

std::map<int64_t, Path> snapshots_of(int64_t iterations, int64_t every, const std::string& pattern) {
  constexpr int64_t most = 10'000;
  if (every == 0) return {};
  if (iterations / every > most) throw InputError("--output-every would write over {} volumes; raise it", most);
  if (pattern.size() > 4096 || !std::regex_match(pattern, std::regex("([^%]|%%)*%[0-9]{0,2}[diu]([^%]|%%)*")))
    throw InputError("--iteration-file-name needs one %d for the count, as in iter%03d.mha; write any other % as %%");
  std::map<int64_t, Path> snapshots;
  for (int64_t done = every; done <= iterations; done += every) snapshots[done] = fmt::sprintf(pattern, done);
  return snapshots;
}

void iterative_job(const IterativeArguments& given, const Arguments& arguments, Job& job) {
  given.check(arguments);
  ct::IterativeSettings settings = given.settings;
  settings.fit = given.volume.fit(arguments);
  if (settings.fit && !given.start.empty()) throw InputError("--input sets the volume's grid; leave it out, or --fit");
  const bool has_pixel_images =
      !given.pixel_weights.empty() || !given.projector.near_clip.empty() || !given.projector.far_clip.empty();
  ct::Scan& scan = open_scan(given.projections.request(arguments), job,
                             has_pixel_images ? ct::Scan::Rows::as_stored : ct::Scan::Rows::across_axis);
  const Source* start = given.start.empty() ? nullptr : &job.volume(given.start);
  settings.volume = given.volume.grid(job);
  if (start != nullptr) settings.volume = start->grid();
  settings.has_chosen_axes = start != nullptr || given.volume.has_chosen_axes();
  const ct::ProjectorInputs rays = given.projector.open(job);
  const ct::IterativeImages images{start, values_in(given.pixel_weights, job), values_in(given.penalty_weights, job),
                                   values_in(given.mask, job)};
  settings.prefers_axial = given.output.is_a_file_a_slice();
  FileSink& volume = given.output.open_volume(job, settings.mbir ? mbir_tolerance(*settings.mbir) : projector_tolerance,
                                              settings, scan);
  std::map<int64_t, Sink*> snapshots;
  for (const auto& [done, path] : snapshots_of(settings.iterations, given.snapshot_interval, given.snapshot_pattern))
    snapshots[done] = &job.sink(path, std::nullopt);
  job.set_operation<ct::Iterative>(scan, settings, rays, images, volume, snapshots);
}

}  // namespace

Command project_command(CommonOptions& /*common*/) {
  using enum ct::RaySum;
  const auto given = std::make_shared<ProjectArguments>();
  ct::ProjectSettings& settings = given->settings;
  const OptionGroup inputs{"Input",
                           {{"-i, --input FILE", "The volume", input(given->volume), required},
                            geometry_option(given->geometry),
                            parallel_option(given->is_parallel),
                            position_option(settings.position)}};
  const OptionGroup noise{"Noise",
                          {{"--gaussian SIGMA", "Add Gaussian noise; with --poisson it adds to the counts",
                            number(settings.noise.deviation, {0})},
                           poisson_option(settings.noise),
                           seed_option(settings.noise)}};
  const OptionGroup from_rtk = rtk_projector_group(
      given->projector,
      {{"-f, --fp NAME", "Joseph (default), Footprint, or on the CPU only CudaRayCast or MIP",
        choice(given->projector.choice.forward,
               {{"Joseph", joseph}, {"Footprint", footprint}, {"CudaRayCast", ray_cast}, {"MIP", maximum}})},
       step_option("-s, --step LENGTH", given->projector.choice),
       {"-l, --lowmem", "Compute a few views at a time, as twinvox always does", {}, keeps_checkpoint}});
  return {.name = "project",
          .summary = "Project a volume, like rtkforwardprojections.",
          .example = "twinvox project -i volume.mha -g geometry.xml --size 256 --spacing 1.6 -o projections.mha",
          .groups = {inputs, given->detector.group(detector_title), given->output.group(), noise, from_rtk},
          .make_job = [given](const Arguments& arguments, Job& job) { project_job(*given, arguments, job); }};
}

Command sart_command(CommonOptions& /*common*/) {
  const auto given = std::make_shared<IterativeArguments>();
  const std::vector<Option> method = given->choose_sart();
  const std::vector<Option> from_rtk{
      given->momentum_option(), refused_rtk_option("--signal VALUE"), refused_rtk_option("-c, --windowcenter VALUE"),
      refused_rtk_option("-w, --windowwidth VALUE"), refused_rtk_option("-s, --windowshape VALUE")};
  return {.name = "sart",
          .summary = "Reconstruct a CT scan by SART, like rtksart.",
          .example = "twinvox sart -p . -r projections.mha -g geometry.xml --size 256 --positivity -o volume.mha",
          .groups = iterative_groups(*given, method, from_rtk),
          .make_job = [given](const Arguments& arguments, Job& job) { iterative_job(*given, arguments, job); }};
}

Command cg_command(CommonOptions& /*common*/) {
  const auto given = std::make_shared<IterativeArguments>();
  const std::vector<Option> method = given->choose_cg();
  const std::vector<Option> from_rtk{
      {"--nocudacg", "No effect; the solver's vectors stay on the GPU if they fit", {}, keeps_checkpoint},
      {"-t, --time", "No effect; the report always has the times", {}, keeps_checkpoint}};
  return {.name = "cg",
          .summary = "Reconstruct a CT scan by conjugate gradients, like rtkconjugategradient.",
          .example = "twinvox cg -p . -r projections.mha -g geometry.xml --size 256 -n 30 -o volume.mha",
          .groups = iterative_groups(*given, method, from_rtk),
          .make_job = [given](const Arguments& arguments, Job& job) { iterative_job(*given, arguments, job); }};
}

Command mbir_command(CommonOptions& /*common*/) {
  const auto given = std::make_shared<IterativeArguments>();
  OptionGroup method{"Reconstruction", given->choose_mbir()};
  method.add(given->volume.corrections()).add({config_option()});
  return {.name = "mbir",
          .summary = "Reconstruct a noisy or sparse CT scan by model-based iteration, with nothing to tune.",
          .example = "twinvox mbir -p . -r projections.mha -g geometry.xml --size 256 -o volume.mha",
          .groups = {given->projections.group(), given->volume.group(), given->output.volume_group(), method},
          .make_job = [given](const Arguments& arguments, Job& job) { iterative_job(*given, arguments, job); }};
}

}  // namespace twinvox::cli
