#include "apps/cli/command.h"
#include "options/eddy_options.h"
#include "report/dwi_pages.h"

namespace twinvox::cli {

Command eddy_command(CommonOptions& common) {
  const auto given = std::make_shared<EddyOptions>();
  std::vector<OptionGroup> groups = given->groups(fsl_running_options(common));
  const auto eddy_job = [given, listed = options_in(groups), &common](const Arguments& arguments, Job& job) {
    EddyRequest request = given->completed(arguments, listed);
    if (Path(without_image_extension(request.base)).filename().empty())
      throw InputError("--out={} names no file; add the start of the outputs' names, as in --out=corrected",
                       request.base);
    request.output_type = output_type_from_environment();
    const auto write_page = [&job, page = common.run.page, title = request.base](Estimation& estimation,
                                                                                 const Estimate& estimate) {
      if (!page.empty()) write_atomically(job.staged(page), eddy_page(title, estimation, estimate).text());
    };
    set_eddy_job(request, write_page, job);
    if (!common.run.page.empty()) job.outputs.push_back({common.run.page});
    job.write_all_in_last_unit();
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
