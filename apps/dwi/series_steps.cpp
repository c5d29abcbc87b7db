// The commands for the steps before and after the correction.

#include "apps/dwi/named_images.h"
#include "io/bids/field_map_files.h"
#include "io/bids/session_reader.h"
#include "io/file/json.h"
#include "io/fsl/dwi_outputs.h"
#include "options/dwi_options.h"

namespace twinvox::cli {
namespace {

struct SeriesArguments : SeriesOptions {
  std::string series, output, second_output;
  Path bvals, bvecs;

  /// The input, with the command's own options and the tables that it reads.
  OptionGroup inputs_of(std::string_view command) {
    OptionGroup group{"Input", {{"-i, --input IMAGE", "A NIfTI series or volume", input(series), required}}};
    if (command != "degibbs")
      group.add({{"--bvals FILE", "Its b-values (default the .bval beside it)", input(bvals), not_empty}});
    if (command == "denoise" || command == "tensor")
      group.add({{"--bvecs FILE", "Its gradients (default the .bvec beside it)", input(bvecs), not_empty}});
    return group.add(rows_of(command));
  }
  Option output_option(const char* help) {
    return {"-o, --output IMAGE", help, text(output, FileRole::output_image), required};
  }
};

Sidecar sidecar_for(const FslImage& image, Job& job) {
  Sidecar sidecar = read_sidecars(image.name());
  job.add_inputs(sidecar.files);
  return sidecar;
}

struct FieldMapArguments : FieldMapOptions {
  std::string output, phase_output;
  SessionFiles series;
};

void fieldmap_job(const FieldMapArguments& given, Job& job) {
  const FieldMapFiles files =
      FieldMapFiles::open(given.image, given.second, given.magnitude, given.mask, given.settings);
  job.add_inputs(files.files);
  if (given.series.series.empty() && !(given.series.directions.empty() && given.series.readouts.empty()))
    throw InputError("--pe and --readout describe the series that --series names; add that, or leave them out");
  if (!given.phase_output.empty() && !files.map.holds_phases())
    throw InputError("{} is a field, and has no phase for --phase-out; leave the option out",
                     files.map.image()->name());
  const auto& series = job.keep<AcquiredSeries>(
      given.series.series.empty() ? AcquiredSeries() : read_series(given.series, 0, job, job.findings));
  if (series.image) files.compare_shims(series.protocol.shim, series.image->name(), job.findings);

  const FslHeader& own = dynamic_cast<const FslImage&>(*files.map.image()).header();
  auto& outputs = job.keep<NamedImages>(job);
  const FslHeader& header = series.image ? dynamic_cast<const FslImage&>(*series.image).header() : own;
  const std::string base =
      outputs.add(main_image, given.output, header.with_intent(field_intent), 1, rounding_tolerance);
  if (!given.phase_output.empty()) outputs.add("phase", given.phase_output, own.with_intent(0), 1, rounding_tolerance);
  job.outputs.push_back({base + ".json"});
  job.on_finish.emplace_back([&job, base](Monitor&) {
    write_atomically(job.staged(base + ".json"), json_text(Json{{"format_version", 1}, {"Units", "Hz"}}));
  });
  job.set_operation<MakeFieldMap>(files.map, series.image.get(), series.scans, outputs.sink());
  outputs.finish();
}

}  // namespace

Command denoise_command(CommonOptions& /*common*/) {
  const auto given = std::make_shared<SeriesArguments>();
  const auto denoise_job = [given](const Arguments& arguments, Job& job) {
    if (!given->noise.empty())
      arguments.refuse({&given->bvals, &given->bvecs, &given->phase_axis},
                       "--{} serves to measure the noise, which --noise gives; leave one out");
    const FslImage& series = *open_image(given->series, job);
    const Sidecar sidecar = sidecar_for(series, job);
    warn_of_zero_filling(sidecar.protocol(), series.name(), job.findings);
    auto& outputs = job.keep<NamedImages>(job);
    outputs.add(main_image, given->output, series.header(), series.volumes(), denoising_tolerance);
    if (!given->second_output.empty())
      outputs.add("noise", given->second_output, series.header().with_intent(0), 1, rounding_tolerance);
    const std::vector<Encoding> scans = given->noise.empty()
                                            ? read_gradients(series, {given->bvals, given->bvecs}, job, job.findings)
                                            : std::vector<Encoding>();
    const std::optional<int> axis =
        given->phase_axis || !sidecar.direction ? given->phase_axis : sidecar.direction->axis;
    const FslImage* mask = open_image(given->mask, job);
    job.set_operation<Denoise>(series, scans, mask, open_image(given->noise, job), axis, outputs.sink());
    outputs.finish();
  };
  return {.name = "denoise",
          .summary = "Reduce the noise of a diffusion series, before anything has interpolated it.",
          .example = "twinvox denoise -i dwi.nii.gz -o denoised.nii.gz --noise-out noise.nii.gz",
          .groups = {given->inputs_of("denoise"),
                     {"Output",
                      {given->output_option("The denoised series"),
                       {"--noise-out IMAGE", "Also the standard deviation of the noise",
                        text(given->second_output, FileRole::output_image), not_empty}}}},
          .make_job = denoise_job};
}

Command degibbs_command(CommonOptions& /*common*/) {
  const auto given = std::make_shared<SeriesArguments>();
  const auto degibbs_job = [given](const Arguments& /*arguments*/, Job& job) {
    const FslImage& series = *open_image(given->series, job);
    const Sidecar sidecar = sidecar_for(series, job);
    warn_of_zero_filling(sidecar.protocol(), series.name(), job.findings);
    const RingingSettings settings{
        given->slice_axis.value_or(sidecar.slice_axis.value_or(series.header().slice_axis().value_or(2))),
        given->partial_axis};
    if (!given->slice_axis && sidecar.direction && sidecar.direction->axis == settings.slice_axis)
      throw InputError("{} is phase-encoded along the axis that its slices are taken to lie across; give --slice-axis",
                       series.name());
    auto& outputs = job.keep<NamedImages>(job);
    outputs.add(main_image, given->output, series.header(), series.volumes(), ringing_tolerance);
    job.set_operation<RemoveRinging>(series, settings, outputs.sink());
    outputs.finish();
  };
  return {.name = "degibbs",
          .summary = "Remove Gibbs ringing from the slices of an MR image, before anything has interpolated it.",
          .example = "twinvox degibbs -i denoised.nii.gz -o clean.nii.gz",
          .groups = {given->inputs_of("degibbs"), {"Output", {given->output_option("The image without its ringing")}}},
          .make_job = degibbs_job};
}

Command biasfield_command(CommonOptions& /*common*/) {
  const auto given = std::make_shared<SeriesArguments>();
  const auto biasfield_job = [given](const Arguments& /*arguments*/, Job& job) {
    if (given->output.empty() && given->second_output.empty())
      throw InputError("name an output with -o, --bias-out or both");
    const FslImage& series = *open_image(given->series, job);
    auto& outputs = job.keep<NamedImages>(job);
    if (!given->output.empty())
      outputs.add(main_image, given->output, series.header(), series.volumes(), rounding_tolerance);
    if (!given->second_output.empty())
      outputs.add("bias", given->second_output, series.header().with_intent(0), 1, rounding_tolerance);
    const std::vector<Encoding> scans =
        read_gradients(series, {.bvals = given->bvals, .needs_vectors = false}, job, job.findings);
    job.set_operation<RemoveBias>(series, scans, open_image(given->mask, job), given->bias, outputs.sink());
    outputs.finish();
  };
  return {
      .name = "biasfield",
      .summary = "Find the smooth shading of an MR volume, or of a series' b=0 volumes, and divide it out.",
      .example =
          "twinvox biasfield -i corrected.nii.gz --mask corrected_mask.nii.gz -o even.nii.gz --bias-out bias.nii.gz",
      .groups = {given->inputs_of("biasfield"),
                 {"Output",
                  {{"-o, --output IMAGE", "Every volume, divided by the field",
                    text(given->output, FileRole::output_image), not_empty},
                   {"--bias-out IMAGE", "The field, whose geometric mean within the mask is 1",
                    text(given->second_output, FileRole::output_image), not_empty}}}},
      .make_job = biasfield_job};
}

Command tensor_command(CommonOptions& /*common*/) {
  const auto given = std::make_shared<SeriesArguments>();
  const auto tensor_job = [given](const Arguments& /*arguments*/, Job& job) {
    const FslImage& series = *open_image(given->series, job);
    const std::string base = without_image_extension(given->output);
    if (Path(base).filename().empty())
      throw InputError("-o names no file; add the start of the outputs' names, as in -o dti");
    auto& outputs = job.keep<NamedImages>(job);
    for (const TensorMap& map : tensor_maps()) {
      outputs.add(map.name, base + "_" + map.name + given->output.substr(base.size()), series.header().with_intent(0),
                  map.volumes, map.shows_direction ? std::nullopt : std::optional(rounding_tolerance));
    }
    const std::vector<Encoding> scans = read_gradients(series, {given->bvals, given->bvecs}, job, job.findings);
    job.set_operation<FitTensors>(series, scans, open_image(given->mask, job), given->highest_b, outputs.sink());
    outputs.finish();
  };
  return {.name = "tensor",
          .summary = "Fit diffusion tensors, and write them with their maps.",
          .example = "twinvox tensor -i corrected.nii.gz --mask corrected_mask.nii.gz -o dti",
          .groups = {given->inputs_of("tensor"),
                     {"Output",
                      {{"-o, --output BASE", "Writes BASE_tensor, _FA, _MD, _AD, _RD, _V1 and _colour",
                        text(given->output, FileRole::output_base), required}}}},
          .make_job = tensor_job};
}

Command fieldmap_command(CommonOptions& /*common*/) {
  const auto given = std::make_shared<FieldMapArguments>();
  given->series.is_field_given = true;
  OptionGroup map{"Field map",
                  {{"-i, --input IMAGE", "A phase difference, the first of two phases, or a field", input(given->image),
                    required}}};
  map.add(given->rows_with_mask());
  const OptionGroup series{
      "Alignment",
      {{"--series IMAGE",
        "Give the field on this diffusion series' grid, and where its head lay (default as it was measured)",
        parsed(
            given->series.series, [](const Value& value) { return std::vector{value.text}; }, FileRole::input),
        not_empty},
       {"--pe AXIS", "Its phase encoding, such as j- (default from its .json)",
        parsed(given->series.directions,
               [](const Value& value) { return std::vector{phase_direction_from(value.text)}; })},
       {"--readout SECONDS", "Its total readout time (likewise)", numbers(given->series.readouts, 1, {1e-6, 1})}}};
  const OptionGroup outputs{
      "Output",
      {{"-o, --output IMAGE", "The field in Hz", text(given->output, FileRole::output_image), required},
       {"--phase-out IMAGE", "Also the unwrapped phase difference, in radians",
        text(given->phase_output, FileRole::output_image), not_empty}}};
  return {.name = "fieldmap",
          .summary = "Turn a gradient-echo field map into a susceptibility field in Hz.",
          .example = "twinvox fieldmap -i sub-01_phasediff.nii.gz --series sub-01_dwi.nii.gz -o field.nii.gz",
          .groups = {map, series, outputs},
          .make_job = [given](const Arguments& /*arguments*/, Job& job) { fieldmap_job(*given, job); }};
}

}  // namespace twinvox::cli
