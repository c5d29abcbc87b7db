#include "apps/cli/command.h"
#include "core/text.h"
#include "jobs/registration_jobs.h"

namespace twinvox::cli {
namespace {

constexpr Bounds voxel_values{-1e30, 1e30};

std::vector<Option> resampling_options(ResampledOutput& image) {
  using enum registration::Interpolation;
  return {{"--interpolation KIND",
           "linear (default), spline (cubic) or nearest, which suits labels and keeps an integer type",
           choice(image.interpolation, {{"linear", linear}, {"spline", spline}, {"nearest", nearest}})},
          {"--fill VALUE", "For voxels outside the image, and in place of NaN (default {})",
           number(image.fill, voxel_values)}};
}

struct RegisterArguments {
  RegisterRequest request;
  ResampledOutput image;  ///< Its path may be a transform's.
  std::optional<Path> transform, flirt;
};

const std::vector<std::string> centres_words{"centres", "centers"};

/// Nothing for a name that is no transform's.
std::optional<TransformOutput> transform_named(const Path& path) {
  const std::string extension = lower_case(path.extension().string());
  if (extension != ".tfm" && extension != ".txt" && extension != ".mat") return std::nullopt;
  return TransformOutput{path, extension == ".mat"};
}

std::unique_ptr<Job> register_job(const RegisterArguments& given, const Arguments& arguments) {
  RegisterRequest request = given.request;
  request.starts_centred = std::ranges::count(centres_words, lower_case(request.initial.string())) > 0;
  if (request.starts_centred) request.initial.clear();
  Path output = given.image.path;
  if (const std::optional<TransformOutput> transform = transform_named(output)) {
    if (arguments.has(&given.image.interpolation) || arguments.has(&given.image.fill))
      throw InputError(
          "--interpolation and --fill are for an image, and -o names a transform; give -o an image's name");
    request.transforms.push_back(*transform);
  } else {
    request.image = given.image;
  }
  if (given.transform) {
    const std::optional<TransformOutput> transform = transform_named(*given.transform);
    if (!transform)
      throw InputError("--transform names an output, which must end in .tfm or .txt for ITK, or .mat for FLIRT");
    request.transforms.push_back(*transform);
  }
  if (request.transforms.empty()) {
    if (lower_case(output.extension().string()) == ".gz") output.replace_extension();
    request.transforms.push_back({output.replace_extension(".tfm")});
  }
  if (given.flirt) request.transforms.push_back({*given.flirt, true});
  return make_job(std::move(request));
}

}  // namespace

Command register_command(CommonOptions& /*common*/) {
  using enum registration::Metric;
  using enum registration::Model;
  const auto given = std::make_shared<RegisterArguments>();
  RegisterRequest& request = given->request;
  registration::Settings& settings = request.settings;
  Binding initial = input(request.initial);
  initial.keywords = centres_words;
  const OptionGroup images{
      "Images",
      {{"-f, --fixed IMAGE", "The image that stays: a file, or the folder of a DICOM series", input(request.fixed.path),
        required},
       {"-m, --moving IMAGE", "The image to align with it; a 4D image is registered volume by volume",
        input(request.moving.path), required},
       {"--fixed-mask IMAGE", "Compare only where this is not zero; any grid in the fixed image's space",
        input(request.fixed.mask)},
       {"--moving-mask IMAGE", "The same in the moving image's space", input(request.moving.mask)},
       {"--fixed-padding VALUE", "Leave out voxels of this value, as NaN always is (default a CT's evident padding)",
        number(request.fixed.padding, voxel_values)},
       {"--moving-padding VALUE", "The same for the moving image", number(request.moving.padding, voxel_values)}}};
  const OptionGroup method{
      "Registration",
      {{"--model rigid|affine", "6 parameters (default) or 12",
        choice(settings.model, {{"rigid", rigid}, {"affine", affine}})},
       {"--metric NAME", "mi (mutual information, the default), correlation, or squares (of differences)",
        choice(settings.metric,
               {{"mi", mutual_information}, {"correlation", correlation}, {"squares", squared_differences}})},
       {"--initial FILE|centres",
        "Start from an ITK transform or a FLIRT matrix, or with the images' centres together (default where their "
        "headers put them)",
        initial},
       {"--search DEGREES",
        "Try shifts, and turns up to this, around the start (default {}); 0 only refines it, and 180 finds any "
        "orientation",
        number(settings.search_degrees, {0, 180})},
       {"--iterations N", "At most this many at each resolution (default {})",
        integer(settings.iterations, {1, 10000})}}};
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
       {"--parameters FILE",
        "A table of each volume's shift and turn, as they are printed: how far the anatomy lies in the moving image "
        "from the fixed one's middle, with x to the left, y to the back and z up",
        output(request.parameters), keeps_checkpoint},
       {"--preview FILE", "A PNG of the fixed image in magenta and the moving one in green, before and after",
        output(request.preview)}}};
  return {.name = "register",
          .summary = "Align a volume with another of any contrast, rigidly or affinely.",
          .example = "twinvox register --fixed planning_ct --moving cbct.mha -o aligned.mha --preview overlay.png",
          .groups = {images, method, outputs.add(resampling_options(given->image))},
          .make_job = [given](const Arguments& arguments) { return register_job(*given, arguments); }};
}

Command resample_command(CommonOptions& /*common*/) {
  const auto request = std::make_shared<ResampleRequest>();
  OptionGroup options{
      "Resampling",
      {{"-i, --input IMAGE", "A 3D or 4D image in the moving image's space, or the folder of a DICOM series",
        input(request->input), required},
       {"--like IMAGE", "The fixed image, whose grid the output gets (default the input's grid)", input(request->like)},
       {"-t, --transform FILE",
        "As register writes it (default none): ITK text or ANTs .mat, from output positions to input ones, or a FLIRT "
        "matrix from --input to --like. NAME.tfm also stands for NAME_0000.tfm and so on",
        input(request->transform)},
       {"--invert", "Go the other way: --input is in the fixed image's space, and --like is the moving image",
        turns_on(request->invert)}}};
  options.add(resampling_options(request->output));
  options.add({{"-o, --output FILE", ".nii, .nii.gz, .mha, .mhd, .nrrd, .nhdr or .tif", output(request->output.path),
                required | keeps_checkpoint}});
  return {.name = "resample",
          .summary = "Put an image on another grid, through an ITK transform or a FLIRT matrix.",
          .example =
              "twinvox resample -i labels.nii.gz --like t1.nii.gz -t aligned.tfm --interpolation nearest -o out.nii.gz",
          .groups = {options},
          .make_job = [request](const Arguments& arguments) {
            if (request->invert && !arguments.has(&request->transform))
              throw InputError("--invert needs a --transform to invert");
            return make_job(*request);
          }};
}

}  // namespace twinvox::cli
