#include <utility>

#include "backend/require_within.h"
#include "core/text.h"
#include "dwi/acquisition/wild_values.h"
#include "dwi/checks/brightness_checks.h"
#include "dwi/topup/schedule_scale.h"
#include "io/fsl/scan_tables.h"
#include "io/fsl/topup_files.h"
#include "jobs/field_levels.h"
#include "jobs/fsl_outputs.h"
#include "jobs/sequence.h"
#include "jobs/topup_jobs.h"

namespace twinvox {
namespace {

/// The equations of the movements grow as the square of the number of volumes.
constexpr int64_t max_topup_volumes = 128;

std::vector<Encoding> encodings_of(const FslImage& series, const Path& table) {
  if (series.volumes() < 2 || series.volumes() > max_topup_volumes) {
    throw InputError("{} has {} volume{}; join 2 to {} b=0 volumes of different phase encodings into one image",
                     series.name(), series.volumes(), series.volumes() == 1 ? "" : "s", max_topup_volumes);
  }
  std::vector<Encoding> scans = read_phase_encodings(table);
  if (std::ssize(scans) != series.volumes()) {
    throw InputError("{} has {} row{}, but {} has {} volumes; give one row for each volume", table.string(),
                     scans.size(), scans.size() == 1 ? "" : "s", series.name(), series.volumes());
  }
  if (first_contrasting(scans) == std::ssize(scans)) {
    throw InputError(
        "{} gives every volume the same phase encoding, so they say nothing of the field; reversed volumes need the "
        "opposite sign, as in 0 -1 0 0.05",
        table.string());
  }
  return scans;
}

std::string numbered(const std::string& base, int64_t volume) {
  return fmt::format("{}_{:02}", without_image_extension(base), volume + 1);
}

/// The units are the levels, and then the outputs.
class TopupJob final : public Job {
 public:
  explicit TopupJob(TopupRequest request)
      : request_(std::move(request)),
        series_(request_.series),
        volumes_{.grid = series_.grid(), .scans = encodings_of(series_, request_.encodings)} {
    request_.settings = scaled_to_image(request_.settings, series_.grid(), outline_.findings);
    outline_.inputs = series_.files();
    outline_.inputs.push_back(request_.encodings);
    outline_.inputs.insert(outline_.inputs.end(), request_.other_inputs.begin(), request_.other_inputs.end());
    outline_.units = levels() + 1;
    outline_.findings.details = {
        {"volumes", series_.volumes()}, {"voxels", series_.grid().voxels()}, {"levels", levels()}};
    declare_outputs();
  }

  const JobOutline& outline() const override { return outline_; }

  bool can_resume(const Workspace& workspace, const RangeSet& finished) const override {
    return can_resume_sequence(outline_, workspace, finished,
                               [&](int64_t done) { return field_after(done, workspace).has_value(); });
  }

  std::uint32_t checksum(const Workspace& workspace, Range units) const override {
    return checksum_of_sequence(outline_, workspace, units);
  }

  void prepare(const Workspace& /*workspace*/, const Limits& limits, Monitor& /*monitor*/) override {
    require_within(limits, {4 * series_.grid().voxels() * (4 * series_.volumes() + 8), 0}, "the volumes");
  }

  void preload() override {
    if (!volumes_.samples.empty()) return;
    samples_.resize(series_.volumes() * series_.grid().voxels());
    series_.read(samples_);
    series_.header().reorient(samples_);
    for (int64_t n = 0; n < series_.volumes(); ++n) {
      require_signal(EncodedVolumes{volumes_.grid, samples_}.volume(n),
                     fmt::format("volume {} of {}", n, series_.name()));
    }
    const CentredGrid& grid = volumes_.grid;
    const std::vector<WildValue> wild = find_wild_values(grid, samples_, std::vector<int>(series_.volumes()));
    wild_warning_ = replace_wild_values(grid, wild, samples_, series_.name());
    volumes_.samples = samples_;
  }

  void compute(Backend& backend, Range units, const Workspace& workspace, const Limits& limits,
               Monitor& monitor) override {
    {
      const HostStage stage(monitor, "read");
      preload();
    }
    if (units.begin == 0) check_volumes(monitor);
    fit_field_levels(volumes_, request_.settings, intersection(units, {0, levels()}), backend, workspace, limits,
                     monitor);
    if (units.end <= levels()) return;
    const FieldEstimate estimate = field_after(levels(), workspace).value();
    const FieldResult result(volumes_, estimate, backend, limits);
    {
      const HostStage stage(monitor, "write");
      write_outputs(estimate, result, workspace);
    }
    report(result, monitor);
    monitor.advance(1);
    monitor.finished({levels(), levels() + 1});
  }

  void finish(const Workspace& /*workspace*/, Monitor& /*monitor*/) override {}

 private:
  int64_t levels() const { return std::ssize(request_.settings.levels); }
  std::string coefficients_base() const { return request_.base + "_fieldcoef"; }
  std::string movements_path() const { return request_.base + "_movpar.txt"; }

  /// Those with slices that are dark beside the volume before.
  std::vector<int64_t> spoiled_volumes() const {
    std::vector<int64_t> spoiled;
    // Distortion across the slices changes their sums too.
    if (std::ranges::max(volumes_.scans, {}, &Encoding::axis).axis == 2) return spoiled;
    for (int64_t n = 0; n < series_.volumes(); ++n) {
      const std::span<const float> other = volumes_.volume((n + series_.volumes() - 1) % series_.volumes());
      if (!dark_slices(volumes_.volume(n), volumes_.grid.size, other).empty()) spoiled.push_back(n);
    }
    return spoiled;
  }

  void check_volumes(Monitor& monitor) const {
    if (wild_warning_) monitor.warn(*wild_warning_);
    if (const std::vector<int64_t> spoiled = spoiled_volumes(); !spoiled.empty()) {
      monitor.warn(fmt::format("some slices of {} of {} lost signal, which bends the field; choose other b=0 volumes",
                               numbered_list("volume", spoiled), series_.name()));
    }
  }

  void report(const FieldResult& result, Monitor& monitor) const {
    monitor.note(result.summary());
    result.check_size(monitor);
    if (!spoiled_volumes().empty()) return;  // That is why they differ.
    for (size_t n = 1; n < result.agreements.size(); ++n) {
      const auto warning = warning_of(result.agreements[n], fmt::format("volumes 0 and {}", n));
      if (!warning) continue;
      monitor.warn(
          fmt::format("{}. Check their rows of {}, and that both are b=0 images of one head{}", *warning,
                      request_.encodings.string(),
                      levels() == 1 ? ". One level fits only small distortions, so try --config=b02b0.cnf" : ""));
      return;
    }
  }

  void declare_outputs() {
    std::vector<Output>& outputs = outline_.outputs;
    const auto image = [&](const std::string& base, std::optional<Tolerance> tolerance = std::nullopt) {
      add_image_outputs(outputs, request_.output_type, base, tolerance);
    };
    add_image_outputs(outputs, request_.output_type, coefficients_base(), displacement_tolerance,
                      displacements_stand_in);
    outputs.push_back({movements_path(), Tolerance{.max_absolute = 0.01}});
    if (!request_.field.empty()) image(request_.field);
    if (!request_.corrected.empty()) image(request_.corrected, unwarped_tolerance);
    const auto count = [](const std::string& base, int64_t volumes) { return base.empty() ? 0 : volumes; };
    const int64_t for_each =
        count(request_.corrected, 1) + count(request_.displacements, 3) + count(request_.jacobians, 1);
    outline_.disk = request_.output_type.disk_for((count(request_.field, 1) + for_each * series_.volumes()) *
                                                  series_.grid().voxels());
    for (int64_t n = 0; n < series_.volumes(); ++n) {
      if (!request_.displacements.empty()) image(numbered(request_.displacements, n));
      if (!request_.jacobians.empty()) image(numbered(request_.jacobians, n));
      if (!request_.matrices.empty()) outputs.push_back({numbered(request_.matrices, n) + ".mat"});
    }
    if (!request_.log.empty()) outputs.push_back({request_.log});
  }

  void write_outputs(const FieldEstimate& estimate, const FieldResult& result, const Workspace& workspace) const {
    const CentredGrid& grid = volumes_.grid;
    const FslHeader& header = series_.header();
    const auto image = [&](const std::string& base, const FslHeader& kind, std::vector<float> samples) {
      FslWriter(workspace.staged(base), request_.output_type, kind, std::ssize(samples) / grid.voxels())
          .append(samples);
    };
    write_coefficients(workspace.staged(coefficients_base()), request_.output_type, result.stored, grid);
    write_atomically(workspace.staged(movements_path()), movements_text(estimate.to_reference));
    if (!request_.field.empty()) image(request_.field, header.with_intent(field_intent), result.hz);
    if (!request_.corrected.empty()) image(request_.corrected, header, result.corrected);
    for (int64_t n = 0; n < series_.volumes(); ++n) {
      const EpiWarp& warp = result.warps[n];
      if (!request_.displacements.empty()) {
        std::vector<float> components(3 * grid.voxels());
        std::ranges::copy(result.unwarper.displacement_mm(warp), &components[warp.axis * grid.voxels()]);
        image(numbered(request_.displacements, n), header.with_intent(displacement_intent), std::move(components));
      }
      if (!request_.jacobians.empty()) {
        image(numbered(request_.jacobians, n), header.with_intent(0), result.unwarper.jacobian(warp));
      }
      if (!request_.matrices.empty()) {
        write_atomically(workspace.staged(numbered(request_.matrices, n) + ".mat"),
                         flirt_text(estimate.to_reference[n], grid));
      }
    }
    if (!request_.log.empty()) write_atomically(workspace.staged(request_.log), request_.log_text);
    write_atomically(workspace.scratch(displacements_stand_in), result.displacements_text());
  }

  TopupRequest request_;
  FslImage series_;
  std::vector<float> samples_;
  EncodedVolumes volumes_;
  std::optional<std::string> wild_warning_;
  JobOutline outline_;
};

}  // namespace

std::unique_ptr<Job> make_job(TopupRequest request) { return std::make_unique<TopupJob>(std::move(request)); }

}  // namespace twinvox
