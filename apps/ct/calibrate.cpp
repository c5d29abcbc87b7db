#include "ct/calibrate/calibrate.h"
#include "apps/ct/rtk_options.h"
#include "io/scanner/geometry_vectors.h"
#include "io/scanner/geometry_xml.h"

namespace twinvox::cli {
namespace {

struct CalibrateArguments {
  ProjectionOptions projections;
  Path output, sheet;
};

/// With an XML file the images are not centred, so its offsets must do that.
void write_geometry(const StoredViews& files, const Path& path, const Job& job, ct::Geometry geometry,
                    Monitor& monitor) {
  if (geometry.pixel_size && !is_named_xml(path))
    return write_atomically(job.staged(path), geometry_vectors(geometry, files.grid()));
  geometry.change_parameters([&](ct::RtkView& view) {
    view.offset_x += files.centring().x;
    view.offset_y += files.centring().y;
  });
  write_atomically(job.staged(path), geometry_xml(geometry));
  if (norm(files.centring()) > 0)
    monitor.note(fmt::format("The images start at 0, 0, so the offsets in {} also centre them", path.string()));
  if (files.implied_options().empty()) return;
  monitor.warn(
      fmt::format("{} holds only the geometry; use it with -p, -r and{}", path.string(), files.implied_options()));
}

void calibrate_job(const CalibrateArguments& given, const Arguments& arguments, Job& job) {
  const auto& files = job.keep<StoredViews>(given.projections.request(arguments), job);
  job.outputs.push_back({given.output});
  ct::Calibrate::SheetSink sheet;
  if (!given.sheet.empty()) {
    check_preview_name(given.sheet);
    job.outputs.push_back({given.sheet});
    sheet = [&job, path = given.sheet](int64_t width, std::vector<float> values) {
      write_panels({job.staged(path)}, std::array{Panel{width, std::ssize(values) / width, std::move(values)}});
    };
  }
  job.set_operation<ct::Calibrate>(
      job.keep<ct::Scan>(files, files.settings(), ct::Scan::Rows::across_axis, job.findings),
      std::bind_front(write_geometry, std::cref(files), given.output, std::cref(job)), sheet);
}

}  // namespace

Command calibrate_command(CommonOptions& /*common*/) {
  const auto given = std::make_shared<CalibrateArguments>();
  const OptionGroup outputs{
      "Output",
      {{"-o, --output FILE", "The corrected geometry, as RTK geometry XML; vectors stay vectors unless it ends in .xml",
        output(given->output), required | keeps_checkpoint},
       {"--sheet FILE", "Also draw trial slices as a PNG: as given, then at -2, 0 and +2 pixels from the fit",
        output(given->sheet), keeps_checkpoint},
       config_option()}};
  return {.name = "calibrate",
          .summary = "Find the axis offset and the detector roll of a CT scan from its projections.",
          .example = "twinvox calibrate -p scan -r projections.mha -g rough.xml -o geometry.xml --sheet trials.png",
          .groups = {given->projections.group(), outputs},
          .make_job = [given](const Arguments& arguments, Job& job) { calibrate_job(*given, arguments, job); }};
}

}  // namespace twinvox::cli
