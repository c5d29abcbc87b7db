#include "apps/registration/resample.h"

#include "core/text.h"
#include "io/fsl/fsl_image.h"
#include "io/image/dicom_folder.h"
#include "io/job/image_files.h"
#include "io/transform/transform_files.h"

namespace twinvox::cli {
namespace {

constexpr double resample_tolerance = 1e-5;

struct ResampleArguments {
  Path input;
  Path like;       ///< By default the input's own grid.
  Path transform;  ///< By default the identity.
  bool invert = false;
  SeriesOption series;
  ResampledOutput output;
};

/// One for all volumes, or the numbered files that `register` writes for a series.
std::vector<Path> transform_files(const Path& name, const Source& input, Findings& findings) {
  const auto numbered = [&](int64_t volume) { return numbered_for_volume(name, volume, input.volumes()); };
  if (input.volumes() == 1 || !std::filesystem::exists(numbered(0))) return {name};
  if (std::filesystem::exists(name)) {
    throw InputError("both {} and {} exist, and either could be meant for {}; remove or rename what is out of date",
                     name.string(), numbered(0).string(), input.name());
  }
  std::vector<Path> files;
  files.reserve(input.volumes());
  for (int64_t volume = 0; volume < input.volumes(); ++volume) files.push_back(numbered(volume));
  if (std::filesystem::exists(numbered(input.volumes()))) {
    throw InputError("there is a {}, but {} has only {} volumes; check that the transforms are its own",
                     numbered(input.volumes()).string(), input.name(), input.volumes());
  }
  findings.note("Transforms: {} to {}", files.front().string(), files.back().string());
  return files;
}

/// Gradient directions are given along the axes of their image, so they fit no output whose axes lie otherwise.
void warn_of_gradients(const Source& input, const Grid& grid, std::span<const Affine> transforms, Findings& findings) {
  constexpr double harmless_degrees = 0.5;
  const Path table = without_image_extension(input.name()) + ".bvec";
  const auto rotates = [&](const Affine& transform) {
    const Mat3 change = transposed(fsl_axes(input.grid().direction)) * transform.matrix * fsl_axes(grid.direction);
    return determinant(change) < 0 || angle_of(nearest_rotation(change)) > radians(harmless_degrees);
  };
  if (input.volumes() == 1 || !std::filesystem::exists(table) || std::ranges::none_of(transforms, rotates)) return;
  findings.warn(
      "the head lies otherwise along the output's axes, and resample does not turn the gradient directions, so {} does "
      "not fit the output; fit models first, and resample their scalar maps",
      table.string());
}

void resample_job(const ResampleArguments& given, const Arguments& arguments, Job& job) {
  if (given.invert && !arguments.has(&given.transform)) throw InputError("--invert needs a --transform to invert");
  const std::array chosen = given.series.of({given.input, given.like});
  const FileSource& input = job.source(given.input, chosen[0]);
  const FileSource* like = given.like.empty() ? nullptr : &job.keep<FileSource>(given.like, job.findings, chosen[1]);
  job.add_inputs((like != nullptr ? *like : input).files());
  const Grid& grid = like != nullptr ? like->grid() : input.grid();
  const registration::ResampledSeries series = given.output.open(input, std::nullopt, resample_tolerance, job);

  std::vector<Affine> transforms;
  if (given.transform.empty()) transforms.emplace_back();
  for (const Path& file :
       given.transform.empty() ? std::vector<Path>() : transform_files(given.transform, input, job.findings)) {
    job.inputs.push_back(file);
    transforms.push_back(given.invert ? inverse(read_transform(file, {&input, like}))
                                      : read_transform(file, {like, &input}));
  }
  job.set_operation<registration::Resample>(series, grid, transforms);
  warn_of_gradients(input, grid, transforms, job.findings);
}

}  // namespace

Option SeriesOption::option() {
  return {"--series N[,M]",
          "The number or UID of the series to take from a DICOM folder that holds several; two for the two images",
          text(names_), added_later};
}

std::array<std::string, 2> SeriesOption::of(const std::array<Path, 2>& images) const {
  if (names_.empty()) return {};
  const std::vector<std::string_view> names = words(names_, ",");
  std::array is_meant{is_directory(images[0]), is_directory(images[1])};
  if (names.empty() || std::ssize(names) > std::ranges::count(is_meant, true))
    throw InputError("--series takes one series for each DICOM folder that is read, and '{}' has more; leave those out",
                     excerpt(names_));
  if (names.size() == 1 && is_meant[0] && is_meant[1]) {
    Findings ignored;
    const std::array has_several{series_in(images[0], ignored).size() > 1, series_in(images[1], ignored).size() > 1};
    if (has_several[0] || has_several[1]) is_meant = has_several;
  }
  return {std::string(is_meant[0] ? names.front() : ""), std::string(is_meant[1] ? names.back() : "")};
}

registration::ResampledSeries ResampledOutput::open(const FileSource& input, std::optional<float> padding,
                                                    double relative_l2, Job& job) const {
  const StoredImage& header = input.header();
  const bool holds_labels = interpolation == registration::Interpolation::nearest && header.type < PixelType::float32 &&
                            !input.stack().is_rescaled() && !lower_case(path.extension().string()).starts_with(".tif");
  const PixelType type = holds_labels ? header.type : PixelType::float32;
  FileSink& image = job.sink(path, Tolerance{relative_l2}, {{.type = type, .frame_seconds = header.frame_seconds}});
  if (!holds_labels) return {input, image, interpolation, static_cast<float>(fill)};
  if (holds_label(type, fill))
    return {job.keep<LabelSource>(input, padding, fill), image, interpolation, label_bits(fill), true};
  throw InputError("--fill {} is no value of {}, the type that nearest neighbours keep from {}; choose another", fill,
                   name_of(type), input.name());
}

Command resample_command(CommonOptions& /*common*/) {
  const auto given = std::make_shared<ResampleArguments>();
  OptionGroup options{
      "Resampling",
      {{"-i, --input IMAGE", "A 3D or 4D image in the moving image's space, or the folder of a DICOM series",
        input(given->input), required},
       {"--like IMAGE", "The fixed image, whose grid the output gets (default the input's grid)", input(given->like)},
       given->series.option(),
       {"-t, --transform FILE",
        "As register writes it (default none): ITK text or ANTs .mat, from output positions to input ones, or a FLIRT "
        "matrix from --input to --like. NAME.tfm also stands for NAME_0000.tfm and so on",
        input(given->transform)},
       {"--invert", "Go the other way: --input is in the fixed image's space, and --like is the moving image",
        turns_on(given->invert)}}};
  options.add(given->output.options());
  options.add({{"-o, --output FILE", ".nii, .nii.gz, .mha, .mhd, .nrrd, .nhdr, .tif or .h5", output(given->output.path),
                required | keeps_checkpoint}});
  return {.name = "resample",
          .summary = "Put an image on another grid, through an ITK transform or a FLIRT matrix.",
          .example =
              "twinvox resample -i labels.nii.gz --like t1.nii.gz -t aligned.tfm --interpolation nearest -o out.nii.gz",
          .groups = {options},
          .make_job = [given](const Arguments& arguments, Job& job) { resample_job(*given, arguments, job); }};
}

}  // namespace twinvox::cli
