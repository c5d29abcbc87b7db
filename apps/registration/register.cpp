#include "apps/cli/command.h"
#include "apps/ct/rtk_options.h"
#include "core/error.h"
#include "core/text.h"
#include "jobs/registration_jobs.h"

namespace twinvox {
namespace {

constexpr Bounds voxel_values{-1e30, 1e30};

Option interpolation_option() {
  return {"interpolation", "KIND",
          "linear (default), spline (cubic) or nearest, which suits labels and keeps an integer type"};
}
Option fill_option() { return {"fill", "VALUE", "For voxels outside the image, and in place of NaN (default 0)"}; }

ResampledOutput resampled_output_from(const Arguments& arguments) {
  using enum registration::Interpolation;
  const std::string kind = arguments.choice("interpolation", {"linear", "spline", "nearest"});
  return {arguments.text("output"),
          kind == "linear"   ? linear
          : kind == "spline" ? spline
                             : nearest,
          arguments.number("fill", voxel_values).value_or(0)};
}

/// Nothing for a name that is no transform's.
std::optional<TransformOutput> transform_named(const Path& path) {
  const std::string extension = lower_case(path.extension().string());
  if (extension != ".tfm" && extension != ".txt" && extension != ".mat") return std::nullopt;
  return TransformOutput{path, extension == ".mat"};
}

void read_register_outputs(const Arguments& arguments, RegisterRequest& request) {
  Path output = arguments.text("output");
  if (const std::optional<TransformOutput> transform = transform_named(output)) {
    if (arguments.has("interpolation") || arguments.has("fill"))
      throw InputError(
          "--interpolation and --fill are for an image, and -o names a transform; give -o an image's name");
    request.transforms.push_back(*transform);
  } else {
    request.image = resampled_output_from(arguments);
  }
  if (arguments.has("transform")) {
    const std::optional<TransformOutput> transform = transform_named(arguments.text("transform"));
    if (!transform)
      throw InputError("--transform names an output, which must end in .tfm or .txt for ITK, or .mat for FLIRT");
    request.transforms.push_back(*transform);
  }
  if (request.transforms.empty()) {
    if (lower_case(output.extension().string()) == ".gz") output.replace_extension();
    request.transforms.push_back({output.replace_extension(".tfm")});
  }
  if (arguments.has("flirt")) request.transforms.push_back({arguments.text("flirt"), true});
}

registration::Settings registration_settings_from(const Arguments& arguments) {
  using enum registration::Metric;
  const std::string metric = arguments.choice("metric", {"mi", "correlation", "squares"});
  const registration::Settings usual;
  return {.model = arguments.choice("model", {"rigid", "affine"}) == "rigid" ? registration::Model::rigid
                                                                             : registration::Model::affine,
          .metric = metric == "mi"            ? mutual_information
                    : metric == "correlation" ? correlation
                                              : squared_differences,
          .search_degrees = arguments.number("search", {0, 180}).value_or(usual.search_degrees),
          .iterations = static_cast<int>(arguments.integer("iterations", {1, 10000}).value_or(usual.iterations))};
}

std::unique_ptr<Job> register_job(const Arguments& arguments) {
  const auto image = [&](const std::string& role) {
    return RegisteredImage{arguments.text(role), arguments.text(role + "-mask"),
                           arguments.number(role + "-padding", voxel_values)};
  };
  const std::string initial = lower_case(arguments.text("initial"));
  const bool starts_centred = initial == "centres" || initial == "centers";
  RegisterRequest request{.fixed = image("fixed"),
                          .moving = image("moving"),
                          .settings = registration_settings_from(arguments),
                          .initial = starts_centred ? "" : arguments.text("initial"),
                          .starts_centred = starts_centred,
                          .parameters = arguments.text("parameters"),
                          .preview = arguments.text("preview")};
  read_register_outputs(arguments, request);
  return make_job(std::move(request));
}

std::unique_ptr<Job> resample_job(const Arguments& arguments) {
  if (arguments.has("invert") && !arguments.has("transform"))
    throw InputError("--invert needs a --transform to invert");
  return make_job(ResampleRequest{.input = arguments.text("input"),
                                  .like = arguments.text("like"),
                                  .transform = arguments.text("transform"),
                                  .invert = arguments.has("invert"),
                                  .output = resampled_output_from(arguments)});
}

}  // namespace

Command register_command() {
  const registration::Settings usual;
  const OptionGroup images{
      "Images",
      {{"fixed", "IMAGE", "The image that stays: a file, or the folder of a DICOM series", 'f', true},
       {"moving", "IMAGE", "The image to align with it; a 4D image is registered volume by volume", 'm', true},
       {"fixed-mask", "IMAGE", "Compare only where this is not zero; any grid in the fixed image's space"},
       {"moving-mask", "IMAGE", "The same in the moving image's space"},
       {"fixed-padding", "VALUE", "Leave out voxels of this value, as NaN always is (default a CT's evident padding)"},
       {"moving-padding", "VALUE", "The same for the moving image"}}};
  const OptionGroup method{
      "Registration",
      {{"model", "rigid|affine", "6 parameters (default) or 12"},
       {"metric", "NAME", "mi (mutual information, the default), correlation, or squares (of differences)"},
       {"initial", "FILE|centres",
        "Start from an ITK transform or a FLIRT matrix, or with the images' centres together (default where their "
        "headers put them)"},
       {"search", "DEGREES",
        fmt::format("Try shifts, and turns up to this, around the start (default {}); 0 only refines it, and 180 finds "
                    "any orientation",
                    usual.search_degrees)},
       {"iterations", "N", fmt::format("At most this many at each resolution (default {})", usual.iterations)}}};
  const OptionGroup outputs{
      "Output",
      {running_option({"output", "FILE",
                       "The moving image on the fixed grid (.nii, .nii.gz, .mha, .mhd, .nrrd, .nhdr or .tif), or only "
                       "the transform (.tfm, .txt or .mat)",
                       'o', true}),
       running_option({"transform", "FILE",
                       "The transform (default the output's name with .tfm). .tfm and .txt are ITK's, which takes "
                       "fixed positions to moving ones; .mat is FLIRT's. A series gets NAME_0000.tfm and so on"}),
       running_option({"flirt", "FILE", "Also as a FLIRT matrix, which takes moving positions to fixed ones"}),
       running_option({"parameters", "FILE",
                       "A table of each volume's shift and turn, as they are printed: how far the anatomy lies in the "
                       "moving image from the fixed one's middle, with x to the left, y to the back and z up"}),
       {"preview", "FILE", "A PNG of the fixed image in magenta and the moving one in green, before and after"},
       interpolation_option(),
       fill_option()}};
  return {.name = "register",
          .summary = "Align a volume with another of any contrast, rigidly or affinely.",
          .example = "twinvox register --fixed planning_ct --moving cbct.mha -o aligned.mha --preview overlay.png",
          .groups = {images, method, outputs},
          .make_job = register_job};
}

Command resample_command() {
  const OptionGroup options{
      "Resampling",
      {{"input", "IMAGE", "A 3D or 4D image in the moving image's space, or the folder of a DICOM series", 'i', true},
       {"like", "IMAGE", "The fixed image, whose grid the output gets (default the input's grid)"},
       {"transform", "FILE",
        "As register writes it (default none): ITK text or ANTs .mat, from output positions to input ones, or a FLIRT "
        "matrix from --input to --like. NAME.tfm also stands for NAME_0000.tfm and so on",
        't'},
       {"invert", "", "Go the other way: --input is in the fixed image's space, and --like is the moving image"},
       interpolation_option(),
       fill_option(),
       running_option({"output", "FILE", ".nii, .nii.gz, .mha, .mhd, .nrrd, .nhdr or .tif", 'o', true})}};
  return {.name = "resample",
          .summary = "Put an image on another grid, through an ITK transform or a FLIRT matrix.",
          .example =
              "twinvox resample -i labels.nii.gz --like t1.nii.gz -t aligned.tfm --interpolation nearest -o out.nii.gz",
          .groups = {options},
          .make_job = resample_job};
}

}  // namespace twinvox
