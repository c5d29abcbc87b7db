#include "apps/cli/command.h"
#include "apps/cli/run_options.h"
#include "apps/ct/rtk_options.h"
#include "core/error.h"
#include "core/text.h"
#include "jobs/ct_jobs.h"

namespace twinvox {
namespace {

ct::DisplacedWeights displaced_weights_from(const Arguments& arguments) {
  const bool is_basic = arguments.choice("displaced-weights", {"fov", "basic"}) == "basic";
  if (arguments.has("nodisplaced")) return ct::DisplacedWeights::none;
  return is_basic ? ct::DisplacedWeights::basic : ct::DisplacedWeights::field_of_view;
}

SlabChoice slabs_from(const Arguments& arguments) {
  if (arguments.has("slab") && arguments.has("join")) throw InputError("give --slab or --join, not both");
  if (!arguments.has("slab")) return {0, arguments.integer("join", {1, max_axis_samples}).value_or(0)};
  const std::string text = arguments.text("slab");
  const std::vector<std::string_view> parts = words(text, "/");
  const auto part = [&](size_t index) { return parts.size() == 2 ? parse_number(parts[index]).value_or(0) : 0; };
  if (text.find_first_not_of("0123456789/") != std::string::npos || part(0) < 1 || part(0) > part(1) ||
      part(1) > max_axis_samples)
    throw InputError("--slab takes a number from 1 and the count of slabs, such as 3/8, not '{}'", excerpt(text));
  return {std::llround(part(0)), std::llround(part(1))};
}

std::optional<VolumeFit> fit_from(const Arguments& arguments) {
  if (!arguments.has("fit")) return std::nullopt;
  const bool has_size = arguments.has("size") || arguments.has("dimension"), has_spacing = arguments.has("spacing");
  if (arguments.has("like") || arguments.has("origin") || arguments.has("direction") || (has_size && has_spacing))
    throw InputError(
        "--fit places the volume itself; give it at most one of --size and --spacing, and no --origin, --direction or "
        "--like");
  const Grid given = grid_from(arguments);
  return VolumeFit{has_size ? std::optional(given.size) : std::nullopt,
                   has_spacing ? std::optional(given.spacing) : std::nullopt};
}

std::unique_ptr<Job> fdk_job(const Arguments& arguments) {
  if (arguments.has("signal") || arguments.has("dvf")) {
    throw InputError(
        "motion compensation (--signal, --dvf) is not supported; leave both out, or use rtkfdk for this scan");
  }
  return make_job(FdkRequest{
      .projections = projections_from(arguments),
      .volume = grid_from(arguments),
      .output = output_from(arguments),
      .options = {.redundancy = {.displaced = displaced_weights_from(arguments),
                                 .short_gap = arguments.number("short", {0})},
                  .ramp = {.pad = arguments.number("pad", {0, 100}).value_or(0),
                           .hann = arguments.number("hann", {0}).value_or(0),
                           .hann_y = arguments.number("hannY", {0}).value_or(0)}},
      .wishes = {.least_slabs = arguments.integer("divisions", {1}).value_or(1),
                 .most_batch_views = arguments.integer("subsetsize", {1}).value_or(FdkCapacity::max_batch_views)},
      .slabs = slabs_from(arguments),
      .page = page_from(arguments),
      .position = position_from(arguments),
      .calibrate = arguments.has("calibrate"),
      .fit = fit_from(arguments),
      .mask = arguments.has("fov-mask"),
      .water = arguments.number("hounsfield", {1e-12})});
}

}  // namespace

Command fdk_command() {
  const OptionGroup method{
      "Reconstruction",
      {{"hann", "CUT", "Hann window along rows, cut off at this fraction of Nyquist (default none)"},
       {"hannY", "CUT", "The same across rows"},
       {"pad", "FRACTION", "Extend truncated rows by this fraction of their length (default 0)"},
       {"nodisplaced", "", "Apply no displaced-detector weights"},
       {"displaced-weights", "fov|basic", "fov (default) matches rtkfdk on the CPU; basic matches it with CUDA"},
       {"short", "DEGREES", "Gap between views from which Parker weights apply (default 20); 361 turns them off"},
       {"calibrate", "", "First find the axis offset and the detector roll, as 'twinvox calibrate' does"},
       {"fit", "", "Choose a volume that just holds the field of view; --size or --spacing may be given"},
       {"fov-mask", "", "Set voxels outside the field of view to air"},
       {"hounsfield", "WATER", "Write Hounsfield units, given the attenuation of water, such as 0.02 per mm"}}};
  const OptionGroup from_rtk{
      "From rtkfdk",
      {hardware_option(),
       running_option({"divisions", "N", "At least this many slabs (default as memory needs)", 'd'}),
       running_option({"subsetsize", "N", "At most this many views in a batch (default as memory allows)"}),
       running_option({"lowmem", "", "Read views on demand, as twinvox always does", 'l'}),
       config_option(),
       {"signal", "FILE", "Motion compensation; refused"},
       {"dvf", "FILE", "Motion compensation; refused"}}};
  OptionGroup output = output_group();
  output.options.insert(output.options.end(),
                        {html_option("Also write a page with slices, the weights and the field of view"),
                         {"slab", "K/N", "Compute only slab K of N, from 1, into OUTPUT.slab-K-of-N.mha"},
                         running_option({"join", "N", "Make the output from the files of that many slabs"})});
  return {.name = "fdk",
          .summary = "Reconstruct a cone-beam or parallel-beam CT scan, like rtkfdk.",
          .example = "twinvox fdk -p scan -r '.*\\.tif' -g geometry.xml --size 512 --spacing 0.5 -o volume.mha",
          .groups = {projections_group(), volume_group(), output, method, from_rtk},
          .make_job = fdk_job};
}

}  // namespace twinvox
