#include "apps/cli/command.h"
#include "apps/ct/rtk_options.h"
#include "jobs/calibrate_job.h"

namespace twinvox {

Command calibrate_command() {
  const OptionGroup output{
      "Output",
      {running_option({"output", "FILE", "The corrected geometry, as RTK geometry XML", 'o', true}),
       running_option(
           {"sheet", "FILE", "Also draw trial slices as a PNG: as given, then at -2, 0 and +2 pixels from the fit"}),
       config_option()}};
  return {.name = "calibrate",
          .summary = "Find the axis offset and the detector roll of a CT scan from its projections.",
          .example = "twinvox calibrate -p scan -r '.*\\.tif' -g rough.xml -o geometry.xml --sheet trials.png",
          .groups = {projections_group(), output},
          .make_job = [](const Arguments& arguments) {
            return make_job(
                CalibrateRequest{projections_from(arguments), arguments.text("output"), arguments.text("sheet")});
          }};
}

}  // namespace twinvox
