#include "apps/cli/run_options.h"
#include "apps/dwi/dwi_bids.h"
#include "apps/dwi/eddy_options.h"
#include "apps/dwi/topup_options.h"
#include "apps/tools/batch_options.h"
#include "core/error.h"
#include "core/text.h"
#include "jobs/dwi_job.h"

namespace twinvox {
namespace {

constexpr size_t most_joined_series = 32;

SessionFiles session_files_from(const Arguments& arguments) {
  SessionFiles files{.series = arguments.operands(),
                     .readouts = arguments.numbers("readout", most_joined_series, {1e-6, 1})};
  const size_t count = files.series.size();
  if (count == 0 || count > most_joined_series) {
    throw InputError("dwi takes 1 to {} series, as in 'twinvox dwi ap.nii.gz pa.nii.gz -o corrected'",
                     most_joined_series);
  }
  files.field_only = arguments.integer("field-only", {0, count - 1.0}).value_or(0);
  files.is_field_given = arguments.has("field-in");
  const std::string directions = arguments.text("pe");
  for (const std::string_view word : words(directions, ",")) {
    const std::optional<PhaseDirection> direction = parse_phase_direction(word);
    if (!direction) {
      throw InputError(
          "--pe: '{}' is no image axis; give i, j or k, with - if reversed. In axial scans AP is usually j-",
          excerpt(word));
    }
    files.directions.push_back(*direction);
  }
  if (files.readouts.size() == 1) files.readouts.resize(count, files.readouts.front());
  for (const auto& [name, given] : {std::pair{"pe", files.directions.size()}, {"readout", files.readouts.size()}}) {
    if (!arguments.has(name) || given == count) continue;
    throw InputError("--{} has {} value{} for {} series; give one for each", name, given, given == 1 ? "" : "s", count);
  }
  return files;
}

/// Parses `inferred`, overridden by what the user gave with the option `name`.
Arguments passed_on(const Arguments& arguments, const char* name, const std::vector<OptionGroup>& groups,
                    std::vector<std::string> inferred, const std::vector<const char*>& refused = {}) {
  const std::string text = arguments.text(name);
  const std::vector<std::string_view> given = words(text);
  try {
    const Arguments own(groups, {given.begin(), given.end()});
    if (!own.operands().empty()) throw InputError("'{}' belongs to no option", excerpt(own.operands().front()));
    for (const char* option : refused) {
      if (own.has(option)) throw InputError("dwi settles --{} itself; leave it out, or run 'twinvox eddy'", option);
    }
  } catch (const InputError& error) {
    throw InputError("--{}: {}", name, error.what());
  }
  inferred.insert(inferred.end(), given.begin(), given.end());
  return {groups, inferred};
}

std::vector<std::string> inferred_eddy_options(const DwiSession& session, const std::string& base, bool replaces) {
  const AcquiredSeries& reference = session.series()[session.reference()];
  std::vector<std::string> options{"--out=" + base,
                                   "--acqp=" + base + encodings_suffix,
                                   "--index=" + base + index_suffix,
                                   "--cnr_maps",
                                   "--epvalid",
                                   fmt::format("--ref_scan_no={}", session.first_volume_of(session.reference()) +
                                                                       reference.first_unweighted().value_or(0))};
  if (replaces) options.emplace_back("--repol");
  const int64_t excitations = std::ssize(session.slice_groups());
  if (excitations == 0) return options;
  options.push_back("--slspec=" + base + slspec_suffix);
  if (excitations < session.header().grid().size.z) options.emplace_back("--ol_type=both");
  const auto is_across_slices = [](const Encoding& scan) { return scan.axis == 2; };
  if (std::ranges::none_of(session.scans(), is_across_slices)) {
    options.push_back(fmt::format("--mporder={}", std::min<int64_t>(excitations / 3, 6)));
  }
  return options;
}

EddyRequest eddy_request_for(const Arguments& arguments, const DwiRequest& request, const std::string& base) {
  const DwiSession& session = request.session;
  std::vector<std::string> inferred = inferred_eddy_options(session, base, !arguments.has("keep-outliers"));
  inferred.insert(inferred.end(), {"--imain=" + session.series().front().image.name(), "--mask=" + request.mask_base,
                                   "--bvals=" + base + ".bval", "--bvecs=" + base + ".bvec"});
  if (session.has_field()) inferred.push_back("--field=" + request.field_base);
  const Arguments options =
      passed_on(arguments, "eddy-options", eddy_option_groups(), inferred,
                {"imain", "mask",      "acqp", "index",       "bvecs",    "bvals",    "out",    "topup",
                 "field", "field_mat", "init", "init_s2v",    "init_mbs", "slspec",   "json",   "slorder",
                 "mb",    "mb_offs",   "fep",  "ref_scan_no", "b0_only",  "dwi_only", "resamp", "nthr"});
  if (session.slice_groups().empty() && options.integer("mporder").value_or(0) > 0) {
    throw InputError("--mporder needs the order of the slices; add the same SliceTiming to each series' .json");
  }
  EddyRequest eddy = eddy_request_from(options);
  eddy.page = page_from(arguments);
  eddy.tables.bvals = eddy.tables.acqp = eddy.series;
  return eddy;
}

std::unique_ptr<Job> dwi_job(const Arguments& arguments) {
  for (const Option& option : bids_group().options) {
    if (!arguments.has(option.name)) continue;
    throw InputError("--{} belongs to 'twinvox dwi --bids IN OUT', which is a batch of its own", option.name);
  }
  const std::string base = without_image_extension(arguments.text("out"));
  if (Path(base).filename().empty()) throw InputError("name the outputs with --out, as in -o corrected");
  DwiRequest request{.session = DwiSession(session_files_from(arguments)),
                     .mask = arguments.text("mask"),
                     .field = arguments.text("field-in"),
                     .mask_base = without_image_extension(arguments.text("mask-out", base + "_mask")),
                     .field_base = without_image_extension(arguments.text("field-out", base + "_field"))};
  const Arguments topup = passed_on(arguments, "topup-options", {topup_model_group()}, {"--config=b02b0.cnf"});
  request.topup = topup_settings_from(topup);
  if (arguments.has("field-in") && (request.field.empty() || arguments.has("topup-options"))) {
    throw InputError("{}", request.field.empty()
                               ? "--field-in is empty; name a field in Hz, or leave it out"
                               : "--topup-options has no field to fit, since --field-in gives one; leave one out");
  }
  if (const Path file = configuration_file(topup.text("config")); !file.empty()) request.other_inputs = {file};
  request.eddy = eddy_request_for(arguments, request, base);
  return make_job(std::move(request));
}

}  // namespace

Command dwi_command() {
  return {
      .name = "dwi",
      .summary = "Correct diffusion series as a converter left them, inferring the rest from the files beside them.",
      .operands = "SERIES... | --bids IN OUT",
      .example = "twinvox dwi ap.nii.gz pa.nii.gz -o corrected --html corrected.html",
      .groups = {{"Files",
                  {{"out", "BASE", "What the names of the outputs start with", 'o'},
                   {"mask", "IMAGE", "The brain in the first series (default made from the images)"},
                   {"field-in", "IMAGE", "A measured field in Hz, on any grid, in place of a reversed series"},
                   {"field-only", "N", "The last N series only serve the field, whatever they hold"},
                   {"mask-out", "IMAGE", "The brain in the corrected series (default BASE_mask)"},
                   {"field-out", "IMAGE", "Where to write the susceptibility field, in Hz (default BASE_field)"},
                   html_option(
                       "Also write a page with movement, outliers, the field, the mask, and before and after")}},
                 {"Correction",
                  {{"pe", "LIST", "Each series' phase encoding, such as j-,j (default from its .json)"},
                   {"readout", "LIST", "The total readout time in seconds, of all series or of each (likewise)"},
                   {"keep-outliers", "", "Report slices that lost signal, and do not replace them"},
                   {"eddy-options", "OPTIONS",
                    "For the correction, in one pair of quotes, such as '--mporder=0 --residuals'"},
                   {"topup-options", "OPTIONS", "For the field, likewise, such as '--config=b02b0_1.cnf'"}}},
                 bids_group()},
      .make_job = dwi_job,
      .run = run_dwi_bids,
      .run_switch = "bids"};
}

}  // namespace twinvox
