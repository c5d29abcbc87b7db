#include "apps/cli/command.h"
#include "core/error.h"
#include "core/text.h"
#include "jobs/topup_jobs.h"

namespace twinvox {
namespace {

constexpr size_t most_series = 128;

PixelType datatype_from(const Arguments& arguments) {
  using enum PixelType;
  const std::map<std::string, PixelType> types{
      {"float", float32}, {"char", uint8}, {"short", int16}, {"int", int32}, {"double", float64}};
  return types.at(arguments.choice("datatype", {"float", "char", "short", "int", "double"}));
}

std::unique_ptr<Job> applytopup_job(const Arguments& arguments) {
  ApplyTopupRequest request{.rows = arguments.integers("inindex", most_series, {1}),
                            .encodings = arguments.text("datain"),
                            .topup = arguments.text("topup"),
                            .restores = arguments.choice("method", {"lsr", "jac"}) == "lsr",
                            .interpolates_linearly = arguments.choice("interp", {"spline", "trilinear"}) == "trilinear",
                            .base = without_image_extension(arguments.text("out")),
                            .output_type = output_type_from_environment(),
                            .pixels = datatype_from(arguments)};
  for (int64_t& row : request.rows) --row;
  const std::string names = arguments.text("imain");
  for (const std::string_view name : words(names, ",")) request.series.emplace_back(trimmed(name));
  if (request.series.size() != request.rows.size()) {
    throw InputError("--imain names {} series and --inindex {} row{}; give one row of {} for each series",
                     request.series.size(), request.rows.size(), request.rows.size() == 1 ? "" : "s",
                     request.encodings.string());
  }
  if (Path(request.base).filename().empty()) {
    throw InputError("--out={} names no file; add a name, as in --out=corrected", arguments.text("out"));
  }
  return make_job(std::move(request));
}

}  // namespace

Command applytopup_command() {
  OptionGroup group{
      "Correction",
      {{"imain", "LIST", "Series to correct; several are merged, volume by volume", 'i', true},
       {"datain", "FILE", "The table of phase encodings that topup had", 'a', true},
       {"inindex", "LIST", "The row of that table for each series, from 1", 'x', true},
       {"topup", "BASE", "The field, as topup wrote it", 't', true},
       {"out", "IMAGE", "The corrected series", 'o', true},
       {"method", "NAME", "lsr (default) restores from opposite encodings; jac resamples and scales", 'm'},
       {"interp", "METHOD", "spline (default) or trilinear", 'n'},
       {"datatype", "TYPE", "float (default), char, short, int or double", 'd'}}};
  for (Option& option : group.options) option.letter_takes_equals = true;
  return {
      .name = "applytopup",
      .summary = "Correct series with a field from topup, like FSL's applytopup.",
      .example = "twinvox applytopup --imain=dwi --inindex=1 --datain=acqp.txt --topup=field --method=jac --out=dwi2",
      .groups = {group},
      .make_job = applytopup_job};
}

}  // namespace twinvox
