#include "apps/ct/rtk_options.h"
#include "jobs/ct_jobs.h"

namespace twinvox::cli {
namespace {

struct WeightArguments {
  ProjectionOptions projections;
  OutputOptions output;
  bool parker = false;
  std::optional<double> low, high;
};

std::unique_ptr<Job> weight_job(const WeightArguments& given, const Arguments& arguments) {
  WeightRequest request{given.projections.request(arguments), given.output.image()};
  request.options.displaced = given.parker ? ct::DisplacedWeights::none : ct::DisplacedWeights::basic;
  request.options.parker = given.parker;
  if (given.low || given.high) {
    if (!given.low || !given.high || *given.low > *given.high || given.parker)
      throw InputError("give --minOffset and --maxOffset together, the lower first, and not with --parker");
    request.options.offset_bounds = ct::OffsetBounds{*given.low, *given.high};
  }
  return make_job(request);
}

}  // namespace

Command weight_command(CommonOptions& common) {
  const auto given = std::make_shared<WeightArguments>();
  const OptionGroup weights{
      "Weights",
      {{"--parker", "Apply short-scan weights instead, like rtkparkershortscanweighting", turns_on(given->parker)},
       {"--minOffset X", "Least detector offset, in place of the geometry's", number(given->low)},
       {"--maxOffset X", "Greatest detector offset, in place of the geometry's", number(given->high)},
       hardware_option(common),
       {"-d, --divisions N", "Accepted; views are always streamed", {}, keeps_checkpoint},
       config_option()}};
  return {.name = "weight",
          .summary = "Weight projections for a displaced detector, like rtkwangdisplaceddetectorweighting.",
          .example = "twinvox weight -p . -r projections.mha -g geometry.xml -o weighted.mha",
          .groups = {given->projections.group(), given->output.group(), weights},
          .make_job = [given](const Arguments& arguments) { return weight_job(*given, arguments); }};
}

}  // namespace twinvox::cli
