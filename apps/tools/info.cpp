#include "apps/ct/rtk_options.h"
#include "core/text.h"
#include "io/scanner/description.h"

namespace twinvox::cli {
namespace {

void print_findings(const Findings& findings) {
  for (const std::string& note : findings.notes) fmt::print("{}\n", printable(note));
  for (const std::string& warning : findings.warnings) fmt::print("Warning: {}\n", printable(warning));
}

void describe_path(Path path, const ProjectionOptions& projections, const Arguments& arguments, Job& job) {
  if (is_directory(path)) {
    const std::vector<Path> scans = scan_files_in(path);
    if (scans.empty()) return describe_folder(path, job.findings);
    for (const Path& scan : scans) job.findings.note("Scan: {}", scan.string());
    if (scans.size() > 1) return;
    path = scans.front();
  }
  if (!path.empty() && !projections.names_images() && !is_scan_file(path)) return describe_file(path, job.findings);
  const auto& files = job.keep<StoredViews>(projections.request(arguments, path), job);
  const ct::Scan scan(files, files.settings(), ct::Scan::Rows::as_stored, job.findings);
  describe_scan(files, scan, job.findings);
}

}  // namespace

Command info_command(CommonOptions& /*common*/) {
  const auto projections = std::make_shared<ProjectionOptions>();
  const auto describe = [projections](const Arguments& arguments) {
    const std::vector<std::string>& paths = arguments.operands();
    if (paths.size() > 1 || (paths.empty() && !projections->names_images() && !projections->names_geometry()))
      throw InputError("info takes one file or folder, or the options that name a scan; --help shows an example");
    if (!paths.empty() && projections->names_geometry()) throw InputError("give info a path or --geometry, not both");
    Job job;
    try {
      describe_path(paths.empty() ? "" : paths.front(), *projections, arguments, job);
    } catch (const InputError&) {
      print_findings(job.findings);  // As far as it came.
      std::fflush(stdout);
      throw;
    }
    print_findings(job.findings);
    return ExitCode::done;
  };
  return {
      .name = "info",
      .summary =
          "Say what twinvox understands of a scan, a geometry, an image or a DICOM folder, and what it would assume.",
      .operands = "[PATH]",
      .example = "twinvox info scan.txrm",
      .groups = {projections->group()},
      .run = describe};
}

}  // namespace twinvox::cli
