#include "apps/dwi/named_images.h"
#include "apps/tools/batch.h"
#include "core/text.h"
#include "dwi/pipeline/pipeline.h"
#include "io/bids/bids_data_set.h"
#include "io/bids/field_map_files.h"
#include "io/bids/session_reader.h"
#include "io/fsl/dwi_outputs.h"
#include "io/fsl/field_files.h"
#include "options/dwi_options.h"
#include "options/eddy_options.h"
#include "options/topup_options.h"
#include "report/dwi_pages.h"

namespace twinvox::cli {
namespace {

struct DwiArguments {
  SessionFiles files;
  std::string base, mask;
  std::optional<std::string> field, mask_output, field_output;
  bool replaces_outliers = true;
  std::string eddy_options, topup_options;
  FieldMapOptions map;
  FurtherStepOptions further;

  bool is_bids = false;
  std::string subjects, participants;
  BatchArguments batch;
};

constexpr size_t most_joined_series = 32;

std::vector<PhaseDirection> directions_from(const Value& value) {
  return transformed<PhaseDirection>(words(value.text, ","), phase_direction_from);
}

SessionFiles session_files_of(const DwiArguments& given, const Arguments& arguments) {
  SessionFiles files = given.files;
  files.series = arguments.operands();
  const size_t count = files.series.size();
  if (count == 0 || count > most_joined_series) {
    throw InputError("dwi takes 1 to {} series, as in 'twinvox dwi ap.nii.gz pa.nii.gz -o corrected'",
                     most_joined_series);
  }
  if (arguments.has(&given.files.field_only))
    files.field_only = arguments.value(&given.files.field_only).integer({0, count - 1.0});
  given.map.check_for_dwi(given.field.has_value());
  files.is_field_given = given.field || !given.map.image.empty();
  if (files.readouts.size() == 1) files.readouts.resize(count, files.readouts.front());
  const auto check_count = [&](const void* member, size_t values) {
    if (!arguments.has(member) || values == count) return;
    throw InputError("--{} has {} for {} series; give one for each", arguments.option(member).name,
                     counted(values, "value"), count);
  };
  check_count(&given.files.directions, files.directions.size());
  check_count(&given.files.readouts, files.readouts.size());
  return files;
}

/// The options that the user passes on to a step, which may set none of the members `settled`.
Arguments passed_on(const Value& options, const std::vector<OptionGroup>& groups,
                    const std::vector<const void*>& settled = {}) {
  const std::vector<std::string_view> given = words(options.text);
  try {
    Arguments own(groups, {given.begin(), given.end()});
    if (!own.operands().empty()) throw InputError("'{}' belongs to no option", excerpt(own.operands().front()));
    own.refuse(settled, "dwi settles --{} itself; leave it out, or run 'twinvox eddy'");
    return own;
  } catch (const InputError& error) {
    throw InputError("--{}: {}", options.name, error.what());
  }
}

TopupSettings topup_settings_for(const Value& options, Path& configuration) {
  TopupModelOptions model;
  Arguments own = passed_on(options, {model.group()});
  if (own.config().empty()) own.read_config(usual_topup_configuration);
  own.apply();
  configuration = configuration_file(own.config());
  return model.settings(own);
}

/// What dwi infers, changed by the user's own options.
EddyRequest eddy_request_for(const DwiSession& session, const DwiOutputs& dwi, const std::string& base,
                             bool replaces_outliers, const Value& options) {
  CommonOptions unused;
  EddyOptions given;
  EddyRequest& eddy = given.request;
  const std::vector<OptionGroup> groups = given.groups(fsl_running_options(unused));
  std::vector<const void*> settled = given.settled_by_dwi();
  settled.push_back(&unused.threads);
  for (const Option& option : options_in(groups)) {
    const Binding& binding = option.binding;
    if (binding.role != FileRole::none && binding.member != &given.obsolete_session) settled.push_back(binding.member);
  }
  Arguments own = passed_on(options, groups, settled);

  eddy.series = session.first().name();
  eddy.mask = dwi.mask_base;
  eddy.tables = {base + ".bval", base + ".bvec", base + encodings_suffix, base + index_suffix};
  if (session.has_field()) eddy.field = dwi.field_base;
  if (session.has_field() && eddy.field.empty()) throw InputError("--field is empty; name a file, or leave it out");
  if (!session.slice_groups().empty()) eddy.slspec = base + slspec_suffix;
  eddy.base = base;
  eddy.contrast_maps = true;
  eddy.output_type = output_type_from_environment();
  return given.completed_for(session, replaces_outliers, own);
}

void dwi_job(const DwiArguments& given, const Arguments& arguments, const Path& page, Job& job) {
  const std::string base = without_image_extension(given.base);
  if (Path(base).filename().empty()) throw InputError("name the outputs with --out, as in -o corrected");
  DwiInputs inputs{read_session(session_files_of(given, arguments), job)};
  Path configuration;
  const TopupSettings topup = topup_settings_for(arguments.value(&given.topup_options), configuration);
  if (given.field && given.field->empty()) throw InputError("--field-in is empty; name a field in Hz, or leave it out");
  if (inputs.session.field_origin() == FieldOrigin::given && arguments.has(&given.topup_options))
    throw InputError("--topup-options has no field to fit, since --{} gives one; leave one out",
                     given.field ? "field-in" : "fieldmap");
  if (!inputs.session.has_field() && arguments.has(&given.topup_options))
    job.findings.warn("--topup-options does nothing, since no series has a reversed phase encoding");
  DwiOutputs outputs{.mask_base = without_image_extension(given.mask_output.value_or(base + "_mask")),
                     .field_base = without_image_extension(given.field_output.value_or(base + "_field"))};
  const EddyRequest eddy =
      eddy_request_for(inputs.session, outputs, base, given.replaces_outliers, arguments.value(&given.eddy_options));
  outputs.eddy = eddy;

  inputs.tables = {eddy.series, eddy.tables.bvecs, eddy.series, eddy.tables.index};
  inputs.mask = open_image(given.mask, job);
  if (given.field) {
    const FieldFile field = FieldFile::from_map(*given.field, inputs.session.first());
    job.add_inputs(field.files);
    inputs.field = field;
  }
  if (const FieldMapOptions& map = given.map; !map.image.empty()) {
    const FieldMapFiles files = FieldMapFiles::open(map.image, map.second, map.magnitude, {}, map.settings);
    const AcquiredSeries& reference = inputs.session.series()[inputs.session.reference()];
    files.compare_shims(reference.protocol.shim, reference.image->name(), job.findings);
    job.add_inputs(files.files);
    inputs.field_map = files.map;
  }
  inputs.steps = given.further.steps(open_image(given.further.anatomy, job));
  job.add_inputs({configuration});
  const auto write = [outputs, page, &job](const DwiResults& results, const CorrectedSummary& summary,
                                           FinalSeries& series) {
    outputs.write(results, summary, series, job);
    if (!page.empty()) write_atomically(job.staged(page), dwi_page(outputs.eddy.base, results, summary, series).text());
  };
  const DwiPipeline& pipeline = job.set_operation<DwiPipeline>(std::move(inputs), topup, eddy.settings, write);
  outputs.declare(pipeline, job);
  if (!page.empty()) job.outputs.push_back({page});
  job.write_all_in_last_unit();
}

NamedJob job_for(const BidsScan& scan, const Path& derivatives, const DwiArguments& given, const Arguments& arguments) {
  const std::string own = (derivatives / scan.folder / scan.name).string();
  const std::string start = own + (given.further.anatomy.empty() ? "" : "_space-" + given.further.anatomy);
  NamedJob job{scan.name,
               {"dwi", "--out=" + start + "_desc-preproc_dwi", "--mask-out=" + start + "_desc-brain_mask",
                "--field-out=" + own + "_desc-preproc_fieldmap", "--html=" + start + "_desc-preproc_dwi.html"},
               scan.problem,
               scan.warnings};
  for (const void* member :
       std::vector<const void*>{&given.files.directions, &given.files.readouts, &given.eddy_options,
                                &given.topup_options, &given.further.skipped, &given.further.voxel_mm}) {
    const Value value = arguments.value(member);
    if (arguments.has(member)) job.args.push_back(fmt::format("--{}={}", value.name, value.text));
  }
  if (!given.replaces_outliers) job.args.emplace_back("--keep-outliers");
  if (given.further.is_full) job.args.emplace_back("--full");
  if (!scan.anatomy.empty()) job.args.push_back("--anat=" + scan.anatomy.string());
  if (!scan.field_map.empty()) {
    if (std::erase_if(job.args, [](const std::string& word) { return word.starts_with("--topup-options="); }) > 0)
      job.warnings.emplace_back("--topup-options does nothing, since a field map gives the field");
    job.args.push_back((scan.has_magnitude ? "--fieldmap=" : "--field-in=") + scan.field_map.string());
  }
  // A reversed b=0 series needs no option, and without one its job stays as an earlier release has finished it.
  const auto is_series = [](const Path& file) { return file.parent_path().filename() == "dwi"; };
  if (std::ranges::any_of(scan.for_field, is_series))
    job.args.push_back(fmt::format("--field-only={}", scan.for_field.size()));
  for (const std::vector<Path>& files : {scan.series, scan.for_field}) {
    for (const Path& file : files) job.args.push_back(file.is_absolute() ? file : "." / file);
  }
  return job;
}

OptionGroup bids_group(DwiArguments& given) {
  OptionGroup group{
      "A whole BIDS data set",
      {{"--bids", "Correct every session of the data set IN into the derivatives folder OUT", turns_on(given.is_bids)},
       {"--subjects LIST", "Only these, such as 01,02", text(given.subjects)},
       {"--participant-label LABEL", "The same as BIDS Apps take it, after IN OUT participant; more may follow",
        text(given.participants)},
       {"--participant_label LABEL", "The same", text(given.participants), added_later}}};
  for (const Option& option : given.batch.group().options) {
    if (option.binding.member != &given.batch.options.make_folders) group.options.push_back(option);
  }
  return group;
}

/// `dwi --bids IN OUT`: a batch with one job for each session.
ExitCode run_dwi_bids(const DwiArguments& given, const Arguments& arguments, const CommonOptions& common) {
  const std::vector<std::string>& operands = arguments.operands();
  const size_t fixed = operands.size() > 2 && operands[2] == "participant" ? 3 : 2;
  if (operands.size() < 2 || operands[1].empty() ||
      (operands.size() > fixed && (fixed == 2 || !arguments.has(&given.participants)))) {
    throw InputError("--bids takes two folders, as in 'twinvox dwi --bids study study/derivatives/twinvox'");
  }
  arguments.refuse(
      {&given.base, &given.mask, &given.mask_output, &given.field, &given.files.field_only, &given.field_output,
       &given.map.image, &given.map.second, &given.map.magnitude, &given.map.settings.echo_times,
       &given.map.settings.phase_range, &given.map.settings.units, &common.run.report, &common.run.supervised},
      "--{} is for one session; leave it out with --bids");
  given.further.steps(nullptr);
  if (!std::ranges::all_of(given.further.anatomy, [](unsigned char letter) { return std::isalnum(letter) != 0; }))
    throw InputError("with --bids, --anat names the suffix of each subject's image in anat/, as in --anat T1w");
  const Path raw = operands[0], derivatives = operands[1];
  const std::string subjects =
      fmt::format("{},{},{}", given.subjects, given.participants, fmt::join(std::span(operands).subspan(fixed), ","));
  const std::vector<std::string_view> labels = words(subjects, ", ");
  std::vector<NamedJob> jobs;
  for (const BidsScan& scan : find_diffusion_scans(raw, {labels.begin(), labels.end()}, given.further.anatomy)) {
    jobs.push_back(job_for(scan, derivatives, given, arguments));
    for (const std::string& warning : scan.warnings)
      fmt::print(stderr, "twinvox: warning: {}\n", printable(scan.name + ": " + warning));
  }
  BatchOptions options = given.batch.completed(arguments, common, derivatives / "batch");
  options.make_folders = true;
  check_derivatives_folder(derivatives);
  if (!options.dry_run) describe_derivatives(derivatives);
  return run_batch(jobs, options);
}

}  // namespace

Command dwi_command(CommonOptions& common) {
  const auto given = std::make_shared<DwiArguments>();
  OptionGroup files{
      "Files",
      {{"-o, --out BASE", "What the names of the outputs start with", text(given->base, FileRole::output_base)}}};
  // The count is read with the series, whose number bounds it.
  files.add(session_options(given->mask, given->field, {&given->files.field_only}))
      .add({{"--mask-out IMAGE", "The brain in the corrected series (default BASE_mask)",
             text(given->mask_output, FileRole::output_image)},
            {"--field-out IMAGE", "Where to write the susceptibility field, in Hz (default BASE_field)",
             text(given->field_output, FileRole::output_image)},
            html_option(common,
                        "Also write a page with movement, outliers, the field, the mask, and before and after")});
  // With --bids, each session's job reads these.
  const auto is_one_session = [given] { return !given->is_bids; };
  const OptionGroup correction{
      "Correction",
      {{"--pe LIST", "Each series' phase encoding, such as j-,j (default from its .json)",
        only_if(is_one_session, parsed(given->files.directions, directions_from))},
       {"--readout LIST", "The total readout time in seconds, of all series or of each (likewise)",
        only_if(is_one_session, numbers(given->files.readouts, most_joined_series, {1e-6, 1}))},
       keep_outliers_option(given->replaces_outliers),
       {"--eddy-options OPTIONS", "For the correction, in one pair of quotes, such as '--mporder=0 --residuals'",
        text(given->eddy_options)},
       {"--topup-options OPTIONS", "For the field, likewise, such as '--config=b02b0_1.cnf'",
        text(given->topup_options)}}};
  const OptionGroup bids = bids_group(*given);
  const auto session_job = [given, bids, &common](const Arguments& arguments, Job& job) {
    for (const Option& option : bids.options)
      arguments.refuse({option.binding.member},
                       "--{} belongs to 'twinvox dwi --bids IN OUT', which is a batch of its own");
    dwi_job(*given, arguments, common.run.page, job);
  };
  return {
      .name = "dwi",
      .summary = "Correct diffusion series as a converter left them, inferring the rest from the files beside them.",
      .operands = "SERIES... | --bids IN OUT",
      .example = "twinvox dwi ap.nii.gz pa.nii.gz -o corrected --html corrected.html",
      .groups =
          {files, {"Field map", given->map.rows_for_dwi()}, correction, {"Further steps", given->further.rows()}, bids},
      .make_job = session_job,
      .run = [given, &common](const Arguments& arguments) { return run_dwi_bids(*given, arguments, common); },
      .run_switch = &given->is_bids};
}

}  // namespace twinvox::cli
