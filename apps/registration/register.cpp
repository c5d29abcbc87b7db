#include <set>

#include "apps/registration/resample.h"
#include "core/text.h"
#include "io/transform/transform_files.h"
#include "io/transform/warp_files.h"
#include "report/overlay.h"
#include "report/preview.h"

namespace twinvox::cli {
namespace {

/// A hundredth of a voxel changes a sharp image by about this much.
constexpr double aligned_tolerance = 1e-2;
/// `verify` compares where the corners of the grid fall, in voxels along each axis: under 0.01 in all.
constexpr const char* corners_stand_in = "corners.txt";
constexpr Tolerance corner_tolerance{.max_absolute = 0.005};

/// Of a deformation it compares where the voxels that count fall, in voxels along each axis. Beyond them the fit is
/// loose, and a voxel at a face may be filled on one backend only, which the limits of whole images allow for.
constexpr const char* landmarks_stand_in = "landmarks.txt";
constexpr Tolerance landmark_tolerance{.rms = 0.05};
constexpr double deformed_tolerance = 0.2, jacobian_tolerance = 0.05, inverse_tolerance_voxels = 0.3;

struct TransformOutput {
  Path path;
  bool is_flirt = false;
};

struct RegisterArguments : RegistrationOptions {
  SeriesOption series;
  Path parameters, preview, warp, inverse_warp, jacobian;
  ResampledOutput image;  ///< Its path may be a transform's.
  std::optional<Path> transform, flirt;
};

/// Nothing for a name that is no transform's.
std::optional<TransformOutput> transform_named(const Path& path) {
  const std::string extension = lower_case(path.extension().string());
  if (extension != ".tfm" && extension != ".txt" && extension != ".mat") return std::nullopt;
  return TransformOutput{path, extension == ".mat"};
}

/// At least one.
std::vector<TransformOutput> transform_outputs(const RegisterArguments& given, const Arguments& arguments) {
  std::vector<TransformOutput> transforms;
  const Path& output = given.image.path;
  if (const std::optional<TransformOutput> transform = transform_named(output)) {
    if (arguments.has(&given.image.interpolation) || arguments.has(&given.image.fill))
      throw InputError(
          "--interpolation and --fill are for an image, and -o names a transform; give -o an image's name");
    transforms.push_back(*transform);
  }
  if (given.transform) {
    const std::optional<TransformOutput> transform = transform_named(*given.transform);
    if (!transform)
      throw InputError("--transform names an output, which must end in .tfm or .txt for ITK, or .mat for FLIRT");
    transforms.push_back(*transform);
  }
  if (transforms.empty()) transforms.push_back({split_extension(output).first + ".tfm"});
  if (given.flirt) transforms.push_back({*given.flirt, true});
  return transforms;
}

void write_fits(const std::vector<registration::Fit>& fits, const std::vector<TransformOutput>& transforms,
                const Path& parameters, const TransformEnds& ends, const Job& job) {
  const Vec3 centre = grid_centre(ends.fixed->grid());
  for (int64_t volume = 0; volume < std::ssize(fits); ++volume) {
    for (const auto& [path, is_flirt] : transforms) {
      write_atomically(
          job.staged(numbered_for_volume(path, volume, std::ssize(fits))),
          is_flirt ? flirt_text(fits[volume].transform, ends) : itk_transform_text(fits[volume].transform, centre));
    }
  }
  if (!parameters.empty()) write_atomically(job.staged(parameters), parameters_text(fits, centre));
  write_atomically(job.scratch(corners_stand_in), corners_text(fits, ends.fixed->grid(), ends.moving->grid()));
}

/// The table and the pictures, which `unit` draws. They come last.
void declare_reports(const RegisterArguments& given, const Path& page, int64_t unit, Job& job) {
  if (!given.parameters.empty()) job.outputs.push_back({given.parameters});
  if (!given.preview.empty()) {
    check_preview_name(given.preview);
    job.outputs.push_back({.path = given.preview, .unit = unit});
  }
  if (!page.empty()) job.outputs.push_back({.path = page, .unit = unit});
  std::set<Path> names;
  for (const Output& output : job.outputs) {
    if (!names.insert(output.path.filename()).second)
      throw InputError("two outputs are named {}; give each its own name", output.path.filename().string());
  }
}

/// What every model starts from.
struct OpenedPair {
  TransformEnds ends;
  registration::RegisteredSeries fixed, moving;
  registration::RegisterSettings settings;
  registration::OverlaySink overlay;
};

OpenedPair open_pair(const RegisterArguments& given, const Path& page, Job& job) {
  using namespace registration;
  const auto open = [&](const char* role, const RegisteredImage& files, const std::string& series,
                        const FileSource*& image) {
    image = &job.source(files.path, series);
    return RegisteredSeries(role, *image, files.mask.empty() ? nullptr : &job.source(files.mask), files.padding);
  };
  TransformEnds ends;
  const std::array chosen = given.series.of({given.fixed.path, given.moving.path});
  const RegisteredSeries fixed = open("fixed", given.fixed, chosen[0], ends.fixed),
                         moving = open("moving", given.moving, chosen[1], ends.moving);
  RegisterSettings settings{given.settings};
  settings.starts_centred = given.starts_centred();
  if (!given.initial.empty() && !settings.starts_centred) {
    job.inputs.push_back(given.initial);
    settings.initial = read_transform(given.initial, ends);
  }
  if (given.preview.empty() && page.empty()) return {ends, fixed, moving, settings};
  return {ends, fixed, moving, settings, [&job, &given, page](const Overlay& overlay) {
            if (!given.preview.empty()) write_overlay(job.staged(given.preview), overlay);
            if (!page.empty()) write_atomically(job.staged(page), registration_page(given.image.path, overlay));
          }};
}

void linear_job(const RegisterArguments& given, const Arguments& arguments, const Path& page, Job& job) {
  arguments.refuse({&given.warp, &given.inverse_warp, &given.jacobian}, "--{} needs --model deformable");
  const std::vector<TransformOutput> transforms = transform_outputs(given, arguments);
  const OpenedPair pair = open_pair(given, page, job);
  const TransformEnds ends = pair.ends;
  const bool writes_image = !transform_named(given.image.path);
  const auto resampled =
      writes_image ? std::optional(given.image.open(*ends.moving, given.moving.padding, aligned_tolerance, job))
                   : std::nullopt;
  const auto& operation =
      job.set_operation<registration::Register>(pair.fixed, pair.moving, pair.settings, resampled, pair.overlay);
  const int64_t volumes = ends.moving->volumes();
  const size_t first = job.outputs.size();
  for (const TransformOutput& transform : transforms) {
    for (int64_t volume = 0; volume < volumes; ++volume)
      job.outputs.push_back({numbered_for_volume(transform.path, volume, volumes)});
  }
  job.outputs[first] = {job.outputs[first].path, corner_tolerance, corners_stand_in};
  declare_reports(given, page, 0, job);
  job.on_finish.emplace_back([=, &operation, &job, parameters = given.parameters](Monitor& monitor) {
    write_fits(operation.fits(), transforms, parameters, ends, job);
    if (!writes_image) return;
    monitor.note("Transform: " + numbered_for_volume(transforms.front().path, 0, volumes).string() +
                 (volumes > 1 ? " and so on" : ""));
  });
}

/// NAME_warp.EXT for the output NAME.EXT, or as NIfTI if that format holds no vectors.
Path default_warp(const Path& output) {
  const auto [stem, extension] = split_extension(output);
  return stem + "_warp" + (names_field(output) ? extension : ".nii.gz");
}

void deformable_job(const RegisterArguments& given, const Arguments& arguments, const Path& page, Job& job) {
  using namespace registration;
  arguments.refuse({&given.transform, &given.flirt}, "--{} cannot hold a deformation; give --warp, as in warp.nii.gz");
  if (transform_named(given.image.path))
    throw InputError("{} cannot hold a deformation; give -o an image's name, and --warp", given.image.path.string());
  const OpenedPair pair = open_pair(given, page, job);
  const Path warp = given.warp.empty() ? default_warp(given.image.path) : given.warp;
  DeformableOutputs outputs{given.image.open(*pair.ends.moving, given.moving.padding, deformed_tolerance, job)};
  outputs.overlay = pair.overlay;
  const size_t place_of_warp = job.outputs.size();
  outputs.warp = &field_sink(warp, landmark_tolerance, job);
  job.outputs[place_of_warp].stand_in = landmarks_stand_in;
  if (!given.inverse_warp.empty()) {
    const double voxel_mm = finest_voxel_mm(pair.fixed.grid(), pair.moving.grid());
    outputs.inverse_warp = &field_sink(given.inverse_warp, Tolerance{.rms = inverse_tolerance_voxels * voxel_mm}, job);
  }
  if (!given.jacobian.empty()) outputs.jacobian = &job.sink(given.jacobian, Tolerance{jacobian_tolerance});
  const auto& operation =
      job.set_operation<RegisterDeformable>(pair.fixed, pair.moving, pair.settings, given.deformation, outputs);
  declare_reports(given, page, RegisterDeformable::output_unit, job);
  job.on_finish.emplace_back([&, warp, centre = grid_centre(pair.fixed.grid())](Monitor& monitor) {
    if (!given.parameters.empty())
      write_atomically(job.staged(given.parameters), parameters_text({&operation.affine_fit(), 1}, centre));
    write_atomically(job.scratch(landmarks_stand_in), operation.landmarks_text());
    monitor.note("Transform: " + warp.string());
  });
}

}  // namespace

Command register_command(CommonOptions& common) {
  const auto given = std::make_shared<RegisterArguments>();
  OptionGroup images{"Images",
                     {{"-f, --fixed IMAGE", "The image that stays: a file, or the folder of a DICOM series",
                       input(given->fixed.path), required},
                      {"-m, --moving IMAGE", "The image to align with it; a 4D image is registered volume by volume",
                       input(given->moving.path), required},
                      given->series.option()}};
  OptionGroup outputs{
      "Output",
      {{"-o, --output FILE",
        "The moving image on the fixed grid (.nii, .nii.gz, .mha, .mhd, .nrrd, .nhdr or .tif), or only the transform "
        "(.tfm, .txt or .mat)",
        output(given->image.path), required | keeps_checkpoint},
       {"--transform FILE",
        "The transform (default the output's name with .tfm). .tfm and .txt are ITK's, which takes fixed positions to "
        "moving ones; .mat is FLIRT's. A series gets NAME_0000.tfm and so on",
        output(given->transform), keeps_checkpoint},
       {"--flirt FILE", "Also as a FLIRT matrix, which takes moving positions to fixed ones", output(given->flirt),
        keeps_checkpoint},
       {"--warp FILE",
        "A deformable transform, affine part included, as a displacement field for ITK, ANTs and 3D Slicer (default "
        "the output's name with _warp)",
        output(given->warp), not_empty | added_later},
       {"--inverse-warp FILE", "Its inverse, on the moving image's grid", output(given->inverse_warp),
        not_empty | added_later},
       {"--jacobian FILE", "Its change of volume: that in the moving image over that in the fixed one",
        output(given->jacobian), not_empty | added_later},
       {"--parameters FILE",
        "A table of each volume's shift and turn, as they are printed: how far the anatomy lies in the moving image "
        "from the fixed one's middle, with x to the left, y to the back and z up",
        output(given->parameters), keeps_checkpoint},
       {"--preview FILE", "A PNG of the fixed image in magenta and the moving one in green, before and after",
        output(given->preview)},
       html_option(common, "Also write a page with that overlay, the figures and any deformation")}};
  return {.name = "register",
          .summary = "Align a volume with another of any contrast, rigidly, affinely or deformably.",
          .example = "twinvox register --fixed planning_ct --moving cbct.mha -o aligned.mha --preview overlay.png",
          .groups = {images.add(given->mask_options()), given->method_group(), outputs.add(given->image.options())},
          .make_job = [given, &common](const Arguments& arguments, Job& job) {
            given->check(arguments);
            (given->is_deformable ? deformable_job : linear_job)(*given, arguments, common.run.page, job);
          }};
}

}  // namespace twinvox::cli
