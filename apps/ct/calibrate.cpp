#include "apps/ct/rtk_options.h"
#include "jobs/calibrate_job.h"

namespace twinvox::cli {

Command calibrate_command(CommonOptions& /*common*/) {
  struct CalibrateArguments {
    ProjectionOptions projections;
    Path output, sheet;
  };
  const auto given = std::make_shared<CalibrateArguments>();
  const OptionGroup outputs{
      "Output",
      {{"-o, --output FILE", "The corrected geometry, as RTK geometry XML", output(given->output),
        required | keeps_checkpoint},
       {"--sheet FILE", "Also draw trial slices as a PNG: as given, then at -2, 0 and +2 pixels from the fit",
        output(given->sheet), keeps_checkpoint},
       config_option()}};
  return {.name = "calibrate",
          .summary = "Find the axis offset and the detector roll of a CT scan from its projections.",
          .example = "twinvox calibrate -p scan -r '.*\\.tif' -g rough.xml -o geometry.xml --sheet trials.png",
          .groups = {given->projections.group(), outputs},
          .make_job = [given](const Arguments& arguments) {
            return make_job(CalibrateRequest{given->projections.request(arguments), given->output, given->sheet});
          }};
}

}  // namespace twinvox::cli
