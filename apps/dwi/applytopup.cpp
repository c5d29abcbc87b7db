#include "apps/cli/command.h"
#include "core/text.h"
#include "jobs/topup_jobs.h"

namespace twinvox::cli {
namespace {

constexpr size_t most_series = 128;

std::vector<std::string> series_from(const Value& value) {
  std::vector<std::string> series;
  for (const std::string_view name : words(value.text, ",")) series.emplace_back(trimmed(name));
  return series;
}

std::unique_ptr<Job> applytopup_job(const ApplyTopupRequest& given) {
  ApplyTopupRequest request = given;
  for (int64_t& row : request.rows) --row;
  request.base = without_image_extension(given.base);
  request.output_type = output_type_from_environment();
  if (request.series.size() != request.rows.size()) {
    throw InputError("--imain names {} series and --inindex {} row{}; give one row of {} for each series",
                     request.series.size(), request.rows.size(), request.rows.size() == 1 ? "" : "s",
                     request.encodings.string());
  }
  if (Path(request.base).filename().empty()) {
    throw InputError("--out={} names no file; add a name, as in --out=corrected", given.base);
  }
  return make_job(std::move(request));
}

}  // namespace

Command applytopup_command(CommonOptions& /*common*/) {
  using enum PixelType;
  const auto given = std::make_shared<ApplyTopupRequest>();
  OptionGroup group{
      "Correction",
      {{"-i, --imain LIST", "Series to correct; several are merged, volume by volume",
        parsed(given->series, series_from, FileRole::input_list), required},
       {"-a, --datain FILE", "The table of phase encodings that topup had", input(given->encodings), required},
       {"-x, --inindex LIST", "The row of that table for each series, from 1", integers(given->rows, most_series, {1}),
        required},
       {"-t, --topup BASE", "The field, as topup wrote it", input(given->topup), required},
       {"-o, --out IMAGE", "The corrected series", text(given->base, FileRole::output_image), required},
       {"-m, --method NAME", "lsr (default) restores from opposite encodings; jac resamples and scales",
        choice(given->restores, {{"lsr", true}, {"jac", false}})},
       {"-n, --interp METHOD", "spline (default) or trilinear",
        choice(given->interpolates_linearly, {{"spline", false}, {"trilinear", true}})},
       {"-d, --datatype TYPE", "float (default), char, short, int or double",
        choice(given->pixels,
               {{"float", float32}, {"char", uint8}, {"short", int16}, {"int", int32}, {"double", float64}})}}};
  for (Option& option : group.options) option.traits |= letter_takes_equals;
  return {
      .name = "applytopup",
      .summary = "Correct series with a field from topup, like FSL's applytopup.",
      .example = "twinvox applytopup --imain=dwi --inindex=1 --datain=acqp.txt --topup=field --method=jac --out=dwi2",
      .groups = {group},
      .make_job = [given](const Arguments&) { return applytopup_job(*given); }};
}

}  // namespace twinvox::cli
