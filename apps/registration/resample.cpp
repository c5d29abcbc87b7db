#include "apps/registration/resample.h"

#include <set>

#include "apps/registration/chain.h"
#include "core/text.h"
#include "io/fsl/fsl_image.h"
#include "io/image/dicom_folder.h"
#include "io/transform/point_files.h"
#include "io/transform/structure_set.h"
#include "io/transform/warp_files.h"
#include "registration/resample/points.h"
#include "registration/resample/structures.h"

namespace twinvox::cli {
namespace {

constexpr double resample_tolerance = 1e-5;
/// Rounding may decide a few voxels on a mask's boundary.
constexpr Tolerance mask_tolerance{.rms = 1e-3};

struct ResampleArguments {
  Path input;
  Path like;  ///< By default the input's own grid.
  Path voxels_of;
  std::string structures;
  ChainOptions chain;
  SeriesOption series;
  ResampledOutput output;
};

/// Gradient directions are given along the axes of their image, so they fit no output whose axes lie otherwise.
void warn_of_gradients(const Source& input, const Grid& grid, std::span<const registration::Warp> warps,
                       Findings& findings) {
  constexpr double harmless_degrees = 0.5;
  const Path table = without_image_extension(input.name()) + ".bvec";
  const auto rotates = [&](const registration::Warp& warp) {
    if (!warp.linear()) return true;
    const Mat3 change = transposed(fsl_axes(input.grid().direction)) * warp.linear()->matrix * fsl_axes(grid.direction);
    return determinant(change) < 0 || angle_of(nearest_rotation(change)) > radians(harmless_degrees);
  };
  if (input.volumes() == 1 || !std::filesystem::exists(table) || std::ranges::none_of(warps, rotates)) return;
  findings.warn(
      "the head lies otherwise along the output's axes, and resample does not turn the gradient directions, so {} does "
      "not fit the output; fit models first, and resample their scalar maps",
      table.string());
}

/// DICOM's positions hold only within their frame of reference.
bool lies_apart(const ResampleArguments& given, const std::string& frame, const FileSource* like) {
  const std::string other = like != nullptr ? like->header().frame_of_reference : "";
  return !given.chain.is_given() && !frame.empty() && !other.empty() && frame != other;
}

constexpr const char* other_frame =
    "{} and {} have different frames of reference, so the same coordinates need not be the same place in both. "
    "Register "
    "their images, and give --transform";

void image_job(const ResampleArguments& given, Job& job) {
  const std::array chosen = given.series.of({given.input, given.like});
  const FileSource& input = job.source(given.input, chosen[0]);
  const FileSource* like = given.like.empty() ? nullptr : &job.keep<FileSource>(given.like, job.findings, chosen[1]);
  job.add_inputs((like != nullptr ? *like : input).files());
  const Grid& grid = like != nullptr ? like->grid() : input.grid();
  const registration::ResampledSeries series = given.output.open(input, std::nullopt, resample_tolerance, job);
  const std::vector<registration::Warp> warps = given.chain.open(&input, like, job);
  job.set_operation<registration::Resample>(series, grid, warps);
  warn_of_gradients(input, grid, warps, job.findings);
  if (input.header().dose_units.empty()) return;
  job.findings.note("A dose in {}, which is not scaled by any change of volume", printable(input.header().dose_units));
  if (lies_apart(given, input.header().frame_of_reference, like))
    job.findings.warn(other_frame, input.name(), like->name());
}

void points_job(const ResampleArguments& given, const Arguments& arguments, Job& job) {
  arguments.refuse({&given.like, &given.output.interpolation, &given.output.fill},
                   "--{} is for images, and the input is a list of points; leave it out");
  const Path& output = given.output.path;
  if (lower_case(output.extension().string()) != lower_case(given.input.extension().string())) {
    throw InputError("points keep the format of {}, so end the name of {} with {}", given.input.string(),
                     output.string(), given.input.extension().string());
  }
  job.inputs.push_back(given.input);
  std::optional<Grid> voxels;
  if (const std::string series = given.series.of({given.voxels_of, {}})[0]; !given.voxels_of.empty()) {
    const FileSource image(given.voxels_of, job.findings, series);
    job.add_inputs(image.files());
    voxels = image.grid();
  }
  const PointFile file = read_points(given.input, voxels);
  // Points go with the anatomy, as an image's content does, and so against the way that a transform leads.
  const auto& operation = job.set_operation<registration::MovePoints>(
      given.chain.open(nullptr, nullptr, job).front().inverse(), file.points, given.input.string());
  job.outputs.push_back({output});
  job.on_finish.emplace_back(
      [&, file](Monitor&) { write_atomically(job.staged(output), file.text_with(operation.points())); });
}

/// Those that --structures names, or else all that have an area.
std::vector<size_t> chosen_structures(const ResampleArguments& given, const StructureSet& set, Findings& findings) {
  const std::vector<std::string_view> wanted = words(given.structures, ",");
  std::set<std::string_view> unknown(wanted.begin(), wanted.end());
  std::vector<size_t> chosen;
  std::vector<std::string> drawn, empty;
  for (size_t at = 0; at < set.structures.size(); ++at) {
    const auto& [name, contours] = set.structures[at];
    (contours.empty() ? empty : drawn).push_back(fmt::format("{} ({})", excerpt(name), set.numbers[at]));
    if (contours.empty()) continue;
    const auto is_meant = [&](std::string_view word) {
      return lower_case(trimmed(word)) == lower_case(name) || trimmed(word) == std::to_string(set.numbers[at]);
    };
    std::erase_if(unknown, is_meant);
    if (wanted.empty() || std::ranges::any_of(wanted, is_meant)) chosen.push_back(at);
  }
  if (drawn.empty()) throw InputError("{} has no closed contours; export its structures again", given.input.string());
  if (!unknown.empty()) {
    throw InputError("{} has no structure '{}' with closed contours; give --structures some of these: {}",
                     given.input.string(), excerpt(*unknown.begin()), fmt::join(drawn, ", "));
  }
  if (wanted.empty() && !empty.empty())
    findings.note("Left out, as points, lines or empty: {}", fmt::join(empty, ", "));
  return chosen;
}

/// NAME_STRUCTURE.EXT for each. A structure's name keeps only what is safe in a file's, and gets its number if that
/// leaves two alike.
std::vector<Path> mask_names(const Path& output, const StructureSet& set) {
  constexpr size_t longest = 64;
  std::vector<std::string> names;
  for (const registration::Structure& structure : set.structures) {
    std::string& name = names.emplace_back(structure.name);
    for (; name.size() > longest; name.pop_back()) {
      while ((name.back() & 0xC0) == 0x80) name.pop_back();  // The later bytes of a letter in UTF-8.
    }
    const auto is_safe = [](char letter) {
      return std::isalnum(letter, std::locale::classic()) || letter == '-' || (letter & 0x80) != 0;
    };
    std::ranges::replace_if(name, std::not_fn(is_safe), '_');
  }
  const auto [stem, extension] = split_extension(output);
  std::vector<Path> paths;
  for (size_t at = 0; at < names.size(); ++at) {
    const bool is_unique = std::ranges::count(names, lower_case(names[at]), lower_case) == 1;
    paths.emplace_back(
        fmt::format("{}_{}{}{}", stem, names[at], is_unique ? "" : fmt::format(".{}", set.numbers[at]), extension));
  }
  return paths;
}

void structures_job(const ResampleArguments& given, const Arguments& arguments, StructureSet set, Job& job) {
  arguments.refuse({&given.output.interpolation, &given.output.fill},
                   "--{} is for images, and the input is a structure set; leave it out");
  if (given.like.empty())
    throw InputError("{} is a structure set, which has no grid; give an image as --like", given.input.string());
  job.inputs.push_back(given.input);
  const auto& like = job.keep<FileSource>(given.like, job.findings, given.series.of({given.input, given.like})[1]);
  job.add_inputs(like.files());
  if (lies_apart(given, set.frame_of_reference, &like))
    throw InputError(other_frame, given.input.string(), like.name());
  const std::vector<Path> names = mask_names(given.output.path, set);
  std::vector<registration::WantedMask> wanted;
  for (const size_t at : chosen_structures(given, set, job.findings)) {
    wanted.push_back({at, &job.sink(names[at], mask_tolerance, {{.type = PixelType::uint8}})});
    job.findings.note("{}: {}", excerpt(set.structures[at].name), names[at].string());
  }
  job.set_operation<registration::MaskStructures>(std::move(set.structures), given.input.string(), wanted,
                                                  label_bits(1), like.grid(),
                                                  given.chain.open(nullptr, &like, job).front());
}

void resample_job(const ResampleArguments& given, const Arguments& arguments, Job& job) {
  given.chain.check(arguments);
  if (std::optional<StructureSet> set = read_structure_set(given.input)) {
    arguments.refuse({&given.voxels_of}, "--{} is for a list of points");
    return structures_job(given, arguments, std::move(*set), job);
  }
  arguments.refuse({&given.structures}, "--{} is for a DICOM RT structure set");
  if (names_points(given.input) && !is_directory(given.input)) return points_job(given, arguments, job);
  arguments.refuse({&given.voxels_of}, "--{} is for a list of points");
  image_job(given, job);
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
  const bool may_round = interpolation == registration::Interpolation::nearest && header.type != PixelType::float32;
  if (!holds_labels) return {input, image, interpolation, static_cast<float>(fill), false, may_round};
  if (holds_label(type, fill))
    return {job.keep<LabelSource>(input, padding, fill), image, interpolation, label_bits(fill), true};
  throw InputError("--fill {} is no value of {}, the type that nearest neighbours keep from {}; choose another", fill,
                   name_of(type), input.name());
}

Command resample_command(CommonOptions& /*common*/) {
  const auto given = std::make_shared<ResampleArguments>();
  OptionGroup options{
      "Resampling",
      {{"-i, --input FILE",
        "In the moving image's space: a 3D or 4D image, the folder of a DICOM series, an RT dose, an RT structure set, "
        "or a list of points (.csv, .tsv, .txt, .pts, .fcsv or .mrk.json)",
        input(given->input), required},
       {"--like IMAGE", "The fixed image, whose grid the output gets (default the input's grid)", input(given->like)},
       given->series.option(),
       {"--structures NAME,...", "The names or numbers of the structures to make masks of (default all)",
        text(given->structures), added_later},
       {"--voxels-of IMAGE", "For points that are indices: their image. elastix counts from 0, and a bare list from 1",
        input(given->voxels_of), added_later}}};
  options.add(given->chain.options());
  options.add(given->output.options());
  options.add({{"-o, --output FILE",
                ".nii, .nii.gz, .mha, .mhd, .nrrd, .nhdr, .tif or .h5. Points keep their format, and each structure "
                "becomes NAME_STRUCTURE.EXT",
                output(given->output.path), required | keeps_checkpoint}});
  return {.name = "resample",
          .summary = "Carry an image, a dose, structures or points through transforms and displacement fields.",
          .example =
              "twinvox resample -i labels.nii.gz --like t1.nii.gz -t aligned.tfm --interpolation nearest -o out.nii.gz",
          .groups = {options},
          .make_job = [given](const Arguments& arguments, Job& job) { resample_job(*given, arguments, job); }};
}

}  // namespace twinvox::cli
