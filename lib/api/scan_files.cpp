#include "api/scan.h"
#include "io/scanner/geometry_xml.h"
#include "io/scanner/stored_views.h"

namespace twinvox::v1 {
namespace {

/// Compressed views are decoded into it.
class TemporaryWorkspace {
 public:
  explicit TemporaryWorkspace(Job& job) : workspace_(unique_name_beside(std::filesystem::temp_directory_path() / "")) {
    create_directory(workspace_.folder());
    permissions(workspace_.folder(), std::filesystem::perms::owner_all);
    create_directory(workspace_.scratch(""));
    job.work_in(workspace_);
  }
  TemporaryWorkspace(const TemporaryWorkspace&) = delete;
  TemporaryWorkspace& operator=(const TemporaryWorkspace&) = delete;
  ~TemporaryWorkspace() {
    std::error_code ignored;
    remove_all(workspace_.folder(), ignored);
  }

 private:
  Workspace workspace_;
};

}  // namespace

const Source& open_scan_files(Call& call, const ProjectionsRequest& request, ct::ScanSettings& settings) {
  Job& job = call.keep<Job>();
  const auto& views = job.keep<StoredViews>(request, job);
  settings = views.settings();
  call.findings.notes.insert(call.findings.notes.end(), job.findings.notes.begin(), job.findings.notes.end());
  call.findings.warnings.insert(call.findings.warnings.end(), job.findings.warnings.begin(),
                                job.findings.warnings.end());
  call.on_start.emplace_back([&call, &job] {
    for (const Path& file : job.inputs)
      call.depends_on(
          fmt::format("{} {} {}", file.string(), file_size(file), last_write_time(file).time_since_epoch().count()));
    call.keep<TemporaryWorkspace>(job);
    job.open_inputs();
  });
  return views;
}

bool describes_scan(const Path& path) { return is_described_by_scanner(path) || is_xml(path); }

}  // namespace twinvox::v1
