#include "apps/cli/command.h"
#include "apps/ct/rtk_options.h"
#include "core/error.h"
#include "jobs/ct_jobs.h"

namespace twinvox {
namespace {

std::optional<ct::OffsetBounds> offset_bounds_from(const Arguments& arguments) {
  const std::optional<double> low = arguments.number("minOffset"), high = arguments.number("maxOffset");
  if (!low && !high) return std::nullopt;
  if (!low || !high || *low > *high || arguments.has("parker")) {
    throw InputError("give --minOffset and --maxOffset together, the lower first, and not with --parker");
  }
  return ct::OffsetBounds{*low, *high};
}

std::unique_ptr<Job> weight_job(const Arguments& arguments) {
  const bool parker = arguments.has("parker");
  return make_job(
      WeightRequest{.projections = projections_from(arguments),
                    .output = output_from(arguments),
                    .options = {.displaced = parker ? ct::DisplacedWeights::none : ct::DisplacedWeights::basic,
                                .offset_bounds = offset_bounds_from(arguments),
                                .parker = parker}});
}

}  // namespace

Command weight_command() {
  const OptionGroup weights{"Weights",
                            {{"parker", "", "Apply short-scan weights instead, like rtkparkershortscanweighting"},
                             {"minOffset", "X", "Least detector offset, in place of the geometry's"},
                             {"maxOffset", "X", "Greatest detector offset, in place of the geometry's"},
                             hardware_option(),
                             running_option({"divisions", "N", "Accepted; views are always streamed", 'd'}),
                             config_option()}};
  return {.name = "weight",
          .summary = "Weight projections for a displaced detector, like rtkwangdisplaceddetectorweighting.",
          .example = "twinvox weight -p . -r projections.mha -g geometry.xml -o weighted.mha",
          .groups = {projections_group(), output_group(), weights},
          .make_job = weight_job};
}

}  // namespace twinvox
