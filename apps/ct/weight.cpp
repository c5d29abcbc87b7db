#include "ct/fdk/weight.h"
#include "apps/ct/rtk_options.h"

namespace twinvox::cli {

Command weight_command(CommonOptions& common) {
  constexpr double weight_tolerance = 1e-6;
  struct Given {
    ProjectionOptions projections;
    OutputOptions output;
    bool parker = false;
    std::optional<double> low, high;
  };
  const auto given = std::make_shared<Given>();
  const OptionGroup weights{
      "Weights",
      {{"--parker", "Apply short-scan weights instead, like rtkparkershortscanweighting", turns_on(given->parker)},
       {"--minOffset X", "Least detector offset, in place of the geometry's", number(given->low)},
       {"--maxOffset X", "Greatest detector offset, in place of the geometry's", number(given->high)},
       hardware_option(common),
       {"-d, --divisions N", "Accepted; views are always streamed", {}, keeps_checkpoint},
       config_option()}};
  const auto weight_job = [given](const Arguments& arguments, Job& job) {
    ct::RedundancyOptions options;
    options.displaced = given->parker ? ct::DisplacedWeights::none : ct::DisplacedWeights::basic;
    options.parker = given->parker;
    if (given->low || given->high) {
      if (!given->low || !given->high || *given->low > *given->high || given->parker)
        throw InputError("give --minOffset and --maxOffset together, the lower first, and not with --parker");
      options.offset_bounds = ct::OffsetBounds{*given->low, *given->high};
    }
    FileSink& weighted = given->output.open(job, weight_tolerance);
    ct::Scan& scan = open_scan(given->projections.request(arguments), job, ct::Scan::Rows::as_stored);
    scan.require_axis("weighting");
    job.set_operation<ct::Weight>(scan, options, weighted);
    if (!scan.geometry().pixel_size) return;
    const Vec3 shift = grid_centre(weighted.grid());
    if (std::hypot(shift.x, shift.y) < 1e-6 * scan.grid().spacing.x) return;
    job.findings.warn(
        "the weighted views have another middle than {} gives, so it does not fit them; 'twinvox fdk' weights the "
        "views itself",
        scan.geometry_name());
  };
  return {.name = "weight",
          .summary = "Weight projections for a displaced detector, like rtkwangdisplaceddetectorweighting.",
          .example = "twinvox weight -p . -r projections.mha -g geometry.xml -o weighted.mha",
          .groups = {given->projections.group(), given->output.group(), weights},
          .make_job = weight_job};
}

}  // namespace twinvox::cli
