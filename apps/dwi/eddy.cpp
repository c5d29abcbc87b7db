#include "apps/dwi/eddy_options.h"

namespace twinvox::cli {

Command eddy_command(CommonOptions& common) {
  const auto given = std::make_shared<EddyOptions>();
  std::vector<OptionGroup> groups = given->groups(common);
  const auto eddy_job = [given, listed = options_in(groups), &common](const Arguments& arguments) {
    EddyRequest request = given->completed(arguments, listed);
    request.page = common.run.page;
    return make_job(std::move(request));
  };
  groups.push_back(
      {"Page", {html_option(common, "Also write a page with movement, outliers, before and after, and CNR")}});
  return {.name = "eddy",
          .summary = "Correct a diffusion series for motion and eddy currents, like FSL's eddy.",
          .example =
              "twinvox eddy --imain=dwi --mask=mask --acqp=acqp.txt --index=index.txt \\\n"
              "      --bvecs=dwi.bvec --bvals=dwi.bval --repol --out=corrected",
          .groups = groups,
          .make_job = eddy_job};
}

}  // namespace twinvox::cli
