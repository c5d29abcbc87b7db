#include <set>

#include "backend/require_within.h"
#include "core/parallel.h"
#include "io/file/checksum.h"
#include "io/transform/itk_transform.h"
#include "io/transform/transform_files.h"
#include "jobs/fit_texts.h"
#include "jobs/registered_series.h"
#include "jobs/resampled_series.h"
#include "report/overlay.h"
#include "report/preview.h"

namespace twinvox {
namespace {

/// The units are the volumes of the moving image. Each is registered by itself, from the same start.
class RegisterJob final : public Job {
 public:
  explicit RegisterJob(RegisterRequest request)
      : request_(std::move(request)),
        fixed_(request_.fixed, "fixed", outline_),
        moving_(request_.moving, "moving", outline_),
        finest_mm_(registration::finest_voxel_mm(fixed_.grid(), moving_.grid())) {
    if (fixed_.series().volumes() > 1)
      outline_.findings.notes.push_back(fmt::format("Registering to the first of the {} volumes of {}",
                                                    fixed_.series().volumes(), fixed_.series().name()));
    if (volumes() > max_volumes)
      throw InputError("{} has {} volumes, and the limit is {}; split it", moving_.series().name(), volumes(),
                       max_volumes);
    read_start();
    declare_outputs();
    outline_.units = volumes();
    outline_.share_granule = 1;
    outline_.findings.details = {{"volumes", volumes()}, {"finest_voxel_mm", finest_mm_}};
  }

  const JobOutline& outline() const override { return outline_; }

  bool can_resume(const Workspace& workspace, const RangeSet& finished) const override {
    for (const Range range : finished.ranges()) {
      for (int64_t volume = range.begin; volume < range.end; ++volume) {
        if (!read_fit(fit_path(workspace, volume))) return false;
        if (has_preview(volume) && !std::filesystem::exists(workspace.staged(request_.preview))) return false;
      }
    }
    return !image_ || image_->writer(workspace).is_reserved();
  }

  std::uint32_t checksum(const Workspace& workspace, Range units) const override {
    const Size3& size = fixed_.grid().size;
    std::uint32_t sum =
        image_ ? image_->writer(workspace).checksum(planes_of(size, {units.begin * size[2], units.end * size[2]})) : 0;
    for (int64_t volume = units.begin; volume < units.end; ++volume)
      sum = checksum_of(fit_path(workspace, volume), sum);
    return has_preview(units.begin) ? checksum_of(workspace.staged(request_.preview), sum) : sum;
  }

  void prepare(const Workspace& workspace, const Limits& limits, Monitor& /*monitor*/) override {
    const int64_t resampling = image_ ? image_->host_bytes() - 4 * moving_.grid().samples() : 0;
    const int64_t borrowing = has_one_mask() ? (fixed_.has_mask() ? moving_ : fixed_).borrowing_bytes(finest_mm_) : 0;
    require_within(limits, {fixed_.host_bytes(finest_mm_) + moving_.host_bytes(finest_mm_) + borrowing + resampling, 0},
                   "the two volumes and their pyramids");
    parallel_for(3, [&](int64_t task) {
      if (task < 2) return (task == 0 ? fixed_ : moving_).unpack(workspace);
      if (image_) image_->writer(workspace).reserve();
    });
  }

  void preload() override {
    if (!fixed_.is_packed() && !moving_.is_packed() && volumes() == 1) load(0);
  }

  void compute(Backend& backend, Range units, const Workspace& workspace, const Limits& limits,
               Monitor& monitor) override {
    fixed_.use_unpacked(workspace);
    moving_.use_unpacked(workspace);
    for (int64_t volume = units.begin; volume < units.end; ++volume) {
      const registration::Fit fit = fit_volume(volume, backend, workspace, limits, monitor);
      moving_pyramid_.reset();
      if (image_) {
        image_->write(volume, image_->load(volume, std::move(moving_values_), request_.moving.padding, monitor),
                      fit.transform, {0, fixed_.grid().size[2]}, backend, workspace, limits, monitor, [](Range) {});
      }
      write_fit(fit_path(workspace, volume), fit);
      monitor.advance(1);
      monitor.finished({volume, volume + 1});
    }
  }

  void finish(const Workspace& workspace, Monitor& monitor) override {
    const HostStage stage(monitor, "write");
    const Vec3 centre = grid_centre(fixed_.grid());
    std::vector<registration::Fit> fits;
    for (int64_t volume = 0; volume < volumes(); ++volume) {
      const Affine& transform = fits.emplace_back(read_fit(fit_path(workspace, volume)).value()).transform;
      for (const auto& [path, is_flirt] : request_.transforms) {
        write_atomically(workspace.staged(numbered_for_volume(path, volume, volumes())),
                         is_flirt ? flirt_text(transform, ends()) : itk_transform_text(transform, centre));
      }
    }
    announce_fits(fits, centre, monitor);
    if (image_)
      monitor.note("Transform: " + numbered_for_volume(request_.transforms.front().path, 0, volumes()).string() +
                   (volumes() > 1 ? " and so on" : ""));
    if (!request_.parameters.empty())
      write_atomically(workspace.staged(request_.parameters), parameters_text(fits, centre));
    write_atomically(workspace.scratch(corners_file), corners_text(fits, fixed_.grid(), moving_.grid()));
    if (image_) image_->writer(workspace).finish();
  }

 private:
  static constexpr int64_t max_volumes = 10000;
  static constexpr const char* corners_file = "corners.txt";

  int64_t volumes() const { return moving_.series().volumes(); }
  TransformEnds ends() const { return {&fixed_.series(), &moving_.series()}; }
  bool has_one_mask() const { return fixed_.has_mask() != moving_.has_mask(); }
  bool has_preview(int64_t volume) const { return volume == 0 && !request_.preview.empty(); }
  static Path fit_path(const Workspace& workspace, int64_t volume) {
    return workspace.scratch(fmt::format("fit-{}", volume));
  }

  void read_start() {
    if (!request_.initial.empty()) {
      outline_.inputs.push_back(request_.initial);
      start_ = read_transform(request_.initial, ends());
      // A matrix that is rigid but for its few decimals must give a rigid result.
      const Vec3 centre = grid_centre(fixed_.grid());
      if (is_rotation(start_.matrix, 1e-4))
        start_ = about(centre, nearest_rotation(start_.matrix), start_(centre) - centre);
    }
    if (request_.starts_centred || overlaps(fixed_.grid(), start_, moving_.grid())) return;
    throw InputError(
        "{} and {} have no overlap{}: their centres are {:.0f} mm apart. To bring the centres together first, pass "
        "--initial centres",
        fixed_.series().name(), moving_.series().name(), request_.initial.empty() ? "" : " under the initial transform",
        norm(start_(grid_centre(fixed_.grid())) - grid_centre(moving_.grid())));
  }

  void declare_outputs() {
    // A hundredth of a voxel changes a sharp image by about this much.
    if (request_.image) image_.emplace(*request_.image, moving_.series(), fixed_.grid(), 1e-2, outline_);
    const size_t first_transform = outline_.outputs.size();
    for (const TransformOutput& output : request_.transforms) {
      for (int64_t volume = 0; volume < volumes(); ++volume)
        outline_.outputs.push_back({numbered_for_volume(output.path, volume, volumes())});
    }
    outline_.outputs[first_transform].tolerance = {.max_absolute = 0.005};  // Along each axis, so under 0.01 in all.
    outline_.outputs[first_transform].stand_in = corners_file;
    if (!request_.preview.empty()) check_preview_name(request_.preview);
    for (const Path& path : {request_.parameters, request_.preview}) {
      if (!path.empty()) outline_.outputs.push_back({path});
    }
    std::set<Path> names;
    for (const Output& output : outline_.outputs) {
      if (!names.insert(output.path.filename()).second)
        throw InputError("two outputs are named {}; give each its own name", output.path.filename().string());
    }
  }

  void load(int64_t volume) {
    if (moving_pyramid_ && loaded_volume_ == volume) return;
    const registration::Metric metric = request_.settings.metric;
    // The fixed volume passes through the moving one's buffer, so that the two are not held at once.
    if (!fixed_pyramid_) fixed_pyramid_ = fixed_.pyramid(0, finest_mm_, metric, moving_values_);
    moving_pyramid_ = moving_.pyramid(volume, finest_mm_, metric, moving_values_);
    loaded_volume_ = volume;
  }

  void note_padding(const RegisteredImage& image, const registration::Pyramid& pyramid, Monitor& monitor) const {
    const float padding = pyramid.statistics().padding;
    if (!image.padding && !std::isnan(padding))
      monitor.note(fmt::format("Leaving out the voxels of {:g} in {} as padding", padding, image.path.string()));
  }

  /// What a small mask covers fills only a few of the other image's bins, and similarity then favours a pose that
  /// spreads it over more. With the mask on both images, both are binned by their values within it.
  bool refine_within_mask(registration::Fit& fit, int64_t volume, Backend& backend, const Limits& limits,
                          Monitor& monitor) {
    registration::Settings settings = request_.settings;
    settings.search_degrees = 0;
    const bool fixed_lends = fixed_.has_mask();
    registration::Samples fixed_values;
    try {
      registration::Pyramid borrower =
          fixed_lends ? moving_.pyramid(volume, finest_mm_, settings.metric, moving_values_,
                                        fixed_.mask_on(moving_.grid(), inverse(fit.transform)).all())
                      : fixed_.pyramid(0, finest_mm_, settings.metric, fixed_values,
                                       moving_.mask_on(fixed_.grid(), fit.transform).all());
      const double overlap = fit.overlap;  // The two masks meet by construction.
      fit = register_pair(fixed_lends ? *fixed_pyramid_ : borrower, fixed_lends ? borrower : *moving_pyramid_,
                          fit.transform, settings, backend, limits, monitor);
      fit.overlap = overlap;
      return true;
    } catch (const InputError& error) {
      monitor.warn(fmt::format("the result could not be refined with the mask on both images: {}", error.what()));
      return false;
    }
  }

  registration::Fit fit_volume(int64_t volume, Backend& backend, const Workspace& workspace, const Limits& limits,
                               Monitor& monitor) {
    {
      const HostStage stage(monitor, "read");
      load(volume);
    }
    registration::Pyramid &fixed = *fixed_pyramid_, &moving = *moving_pyramid_;
    note_padding(request_.fixed, fixed, monitor);
    note_padding(request_.moving, moving, monitor);
    const Affine start =
        request_.starts_centred ? shift_by(moving.unmasked_centre() - fixed.unmasked_centre()) : start_;

    registration::Fit fit = register_pair(fixed, moving, start, request_.settings, backend, limits, monitor);
    // Twice, since the first result may carry the mask a voxel astray.
    if (has_one_mask() && refine_within_mask(fit, volume, backend, limits, monitor))
      refine_within_mask(fit, volume, backend, limits, monitor);

    if (has_preview(volume)) {
      const HostStage stage(monitor, "write");
      const bool moving_is_smaller = moving.statistics().cubic_mm < fixed.statistics().cubic_mm / 2;
      write_overlay(workspace.staged(request_.preview), fixed.level(0), moving.level(0), start, fit.transform,
                    moving_is_smaller ? inverse(fit.transform)(moving.centre()) : fixed.centre());
    }
    return fit;
  }

  RegisterRequest request_;
  JobOutline outline_;
  RegisteredSeries fixed_, moving_;
  double finest_mm_;
  Affine start_;
  std::optional<ResampledSeries> image_;
  std::optional<registration::Pyramid> fixed_pyramid_, moving_pyramid_;
  registration::Samples moving_values_;
  int64_t loaded_volume_ = 0;
};

}  // namespace

std::unique_ptr<Job> make_job(RegisterRequest request) { return std::make_unique<RegisterJob>(std::move(request)); }

}  // namespace twinvox
