#include "backend/require_within.h"
#include "io/fsl/fsl_image.h"
#include "io/transform/transform_files.h"
#include "jobs/resampled_series.h"
#include "registration/resample/resampling.h"

namespace twinvox {
namespace {

/// The units are the output's planes, through all volumes.
class ResampleJob final : public Job {
 public:
  explicit ResampleJob(ResampleRequest request)
      : request_(std::move(request)),
        input_(request_.input, outline_.findings),
        like_(request_.like.empty() ? input_ : VolumeSeries(request_.like, outline_.findings)),
        output_(request_.output, input_, like_.grid(), 1e-5, outline_) {
    for (const VolumeSeries* series : {&input_, &like_})
      std::ranges::copy(series->files(), back_inserter(outline_.inputs));
    read_transforms();
    warn_of_gradients();
    outline_.units = input_.volumes() * planes();
    outline_.share_granule = planes();
    outline_.findings.details = {{"volumes", input_.volumes()}, {"voxels", like_.grid().samples()}};
  }

  const JobOutline& outline() const override { return outline_; }

  bool can_resume(const Workspace& workspace, const RangeSet& /*finished*/) const override {
    return output_.writer(workspace).is_reserved();
  }

  std::uint32_t checksum(const Workspace& workspace, Range units) const override {
    return output_.writer(workspace).checksum(planes_of(like_.grid().size, units));
  }

  void prepare(const Workspace& workspace, const Limits& limits, Monitor& /*monitor*/) override {
    require_within(limits, {output_.host_bytes(), 0}, "a volume and one plane of its result");
    output_.writer(workspace).reserve();
    input_.unpack(workspace.scratch("input"));
  }

  void compute(Backend& backend, Range units, const Workspace& workspace, const Limits& limits,
               Monitor& monitor) override {
    input_.use_unpacked(workspace.scratch("input"));
    for (int64_t volume = units.begin / planes(); volume * planes() < units.end; ++volume) {
      const int64_t first = volume * planes();
      output_.write(volume, output_.load(volume, {}, std::nullopt, monitor),
                    transforms_[transforms_.size() == 1 ? 0 : volume],
                    intersection({units.begin - first, units.end - first}, {0, planes()}), backend, workspace, limits,
                    monitor, [&](Range slab) {
                      monitor.advance(static_cast<double>(slab.size()));
                      monitor.finished({first + slab.begin, first + slab.end});
                    });
    }
  }

  void finish(const Workspace& workspace, Monitor& monitor) override {
    const HostStage stage(monitor, "write");
    output_.writer(workspace).finish();
  }

 private:
  int64_t planes() const { return like_.grid().size[2]; }

  /// One for all volumes, or the numbered files that `register` writes for a series.
  std::vector<Path> transform_files() {
    const auto numbered = [&](int64_t volume) {
      return numbered_for_volume(request_.transform, volume, input_.volumes());
    };
    if (input_.volumes() == 1 || !std::filesystem::exists(numbered(0))) return {request_.transform};
    if (std::filesystem::exists(request_.transform)) {
      throw InputError("both {} and {} exist, and either could be meant for {}; remove or rename what is out of date",
                       request_.transform.string(), numbered(0).string(), input_.name());
    }
    std::vector<Path> files;
    files.reserve(input_.volumes());
    for (int64_t volume = 0; volume < input_.volumes(); ++volume) files.push_back(numbered(volume));
    if (std::filesystem::exists(numbered(input_.volumes()))) {
      throw InputError("there is a {}, but {} has only {} volumes; check that the transforms are its own",
                       numbered(input_.volumes()).string(), input_.name(), input_.volumes());
    }
    outline_.findings.notes.push_back(
        fmt::format("Transforms: {} to {}", files.front().string(), files.back().string()));
    return files;
  }

  void read_transforms() {
    const VolumeSeries* like = request_.like.empty() ? nullptr : &like_;
    if (request_.transform.empty()) return add_transform({});
    for (const Path& file : transform_files()) {
      outline_.inputs.push_back(file);
      add_transform(request_.invert ? inverse(read_transform(file, {&input_, like}))
                                    : read_transform(file, {like, &input_}));
    }
  }

  /// Gradient directions are given along the axes of their image, so they fit no output whose axes lie otherwise.
  void warn_of_gradients() {
    const Path table = without_image_extension(request_.input.string()) + ".bvec";
    if (input_.volumes() == 1 || !std::filesystem::exists(table)) return;
    const auto frame_of = [](const Mat3& axes) {  // FSL's, which reverses the first axis of a right-handed image.
      return determinant(axes) > 0 ? axes * Mat3{{Vec3{-1, 0, 0}, Vec3{0, 1, 0}, Vec3{0, 0, 1}}} : axes;
    };
    const auto turns = [&](const Affine& transform) {
      const Mat3 change =
          transposed(frame_of(input_.grid().direction)) * transform.matrix * frame_of(like_.grid().direction);
      return determinant(change) < 0 || angle_of(nearest_rotation(change)) > radians(0.5);
    };
    if (std::ranges::none_of(transforms_, turns)) return;
    outline_.findings.warnings.push_back(
        fmt::format("the head lies otherwise along the output's axes, and resample does not turn the gradient "
                    "directions, so {} does "
                    "not fit the output; fit models first, and resample their scalar maps",
                    table.string()));
  }

  void add_transform(const Affine& transform) {
    if (!overlaps(like_.grid(), transform, input_.grid())) {
      throw InputError(
          "{} has no overlap with the output's grid, so the output would be empty. Check --like, and whether "
          "the transform needs --invert",
          input_.name());
    }
    registration::grid_map(like_.grid(), transform, input_.grid());
    transforms_.push_back(transform);
  }

  ResampleRequest request_;
  JobOutline outline_;
  VolumeSeries input_, like_;
  ResampledSeries output_;
  std::vector<Affine> transforms_;
};

}  // namespace

std::unique_ptr<Job> make_job(ResampleRequest request) { return std::make_unique<ResampleJob>(std::move(request)); }

}  // namespace twinvox
