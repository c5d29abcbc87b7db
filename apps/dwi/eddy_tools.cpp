// What pipelines call besides eddy itself, with the arguments of FSL's programs of these names.

#include "apps/dwi/named_images.h"
#include "apps/registration/resample.h"
#include "core/text.h"
#include "dwi/pairs_of_series.h"
#include "io/bids/session_reader.h"
#include "io/file/json.h"
#include "io/file/table.h"
#include "io/fsl/eddy_tables.h"
#include "io/fsl/stored_correction.h"
#include "io/transform/transform_files.h"
#include "registration/linear/register.h"
#include "report/dwi_pages.h"

namespace twinvox::cli {
namespace {

/// From an image, its two tables, and the counts of its runs.
SeriesOfPair series_of_pair(std::span<const std::string> names, Job& job) {
  const FslImage* image = open_image(names[0], job);
  SeriesOfPair series{image, read_gradients(*image, {names[1], names[2]}, job, job.findings), {}, names[3]};
  job.add_inputs({names[3]});
  for (const std::vector<double>& row : read_table(names[3]).rows) {
    const auto is_count = [](double value) { return value >= 0 && value <= 1e6 && value == std::floor(value); };
    if (row.size() != 2 || !std::ranges::all_of(row, is_count))
      throw InputError("{} must have a row for each run, with the number of its paired volumes and that of all",
                       names[3]);
    series.runs.push_back({std::llround(row[0]), std::llround(row[1])});
  }
  return series;
}

void combine_job(const Arguments& arguments, Job& job) {
  const std::span<const std::string> given = arguments.operands();
  if (given.size() != 10 || std::ranges::count(given, "") > 0)
    throw InputError("eddy_combine takes ten arguments; --help names them");
  if (given[9] != "0" && given[9] != "1")
    throw InputError("the last argument is '{}'; give 1 to keep only the pairs, or 0 to keep single volumes too",
                     excerpt(given[9]));
  const SeriesOfPair first = series_of_pair(given.first(4), job), second = series_of_pair(given.subspan(4, 4), job);
  const Path folder = given[8];
  auto& outputs = job.keep<NamedImages>(job);
  const std::vector<Encoding>& scans =
      job.set_operation<AveragePairs>(std::array{first, second}, given[9] == "0", outputs.sink()).scans();
  outputs.add(main_image, folder / "data", dynamic_cast<const FslImage&>(*first.image).header(), std::ssize(scans),
              rounding_tolerance);
  job.outputs.insert(job.outputs.end(), {{folder / "bvals"}, {folder / "bvecs"}});
  job.on_finish.emplace_back([&job, &scans](Monitor&) {
    write_atomically(job.staged("bvals"), b_values_text(scans));
    write_atomically(job.staged("bvecs"), gradients_text(scans));
  });
  outputs.finish();
}

class OneVolume final : public Source {
 public:
  OneVolume(const Source& series, int64_t volume) : series_(series), volume_(volume) {}

  const Grid& grid() const override { return series_.grid(); }
  std::string name() const override { return fmt::format("volume {} of {}", volume_, series_.name()); }
  void read(int64_t plane, Range rows, std::span<float> samples) const override {
    series_.read(volume_ * grid().size[2] + plane, rows, samples);
  }

 private:
  const Source& series_;
  int64_t volume_;
};

void correct_job(const Arguments& arguments, Job& job) {
  using namespace registration;
  const std::vector<std::string>& given = arguments.operands();
  if (given.size() != 3 && given.size() != 4)
    throw InputError(
        "eddy_correct takes a series, an output and the number of the reference volume, as in 'eddy_correct dwi "
        "corrected 0'");
  const FileSource& series = job.source(FslImage(given[0]).name());
  const int64_t reference = Value{"reference", given[2]}.integer({0, static_cast<double>(series.volumes() - 1)});
  const std::string base = without_image_extension(given[1]);
  const OutputType type = output_type_from_environment();
  if (type.is_pair || Path(base).filename().empty())
    throw InputError("eddy_correct writes one NIfTI file; name it, and set FSLOUTPUTTYPE to NIFTI_GZ or NIFTI");
  ResampledOutput output;
  output.path = type.files(base).front();
  const bool takes_splines = given.size() == 4 && Value{"interpolation", given[3]}.choice({"trilinear", "spline"}) == 1;
  output.interpolation = takes_splines ? Interpolation::spline : Interpolation::linear;
  const ResampledSeries resampled = output.open(series, {}, 1e-2, job);
  job.findings.note(
      "Each volume is registered affinely with volume {}. 'twinvox dwi' is more accurate, and also turns the gradients",
      reference);
  const Register& operation = job.set_operation<Register>(
      RegisteredSeries("fixed", job.keep<OneVolume>(series, reference), nullptr, {}),
      RegisteredSeries("moving", series, nullptr, {}), RegisterSettings{{.model = Model::affine, .search_degrees = 0}},
      resampled, OverlaySink());
  job.outputs.push_back({base + ".ecclog"});
  job.on_finish.emplace_back([&job, &operation, &series, base](Monitor&) {
    // Scripts that turn the gradients look for the matrices after these words.
    std::string log;
    for (size_t n = 0; n < operation.fits().size(); ++n)
      log += fmt::format("processing {}_tmp{:04}\n\nFinal result: \n{}\n", base, n,
                         flirt_text(operation.fits()[n].transform, {&series, &series}));
    write_atomically(job.staged(base + ".ecclog"), log);
  });
}

struct QuadArguments {
  ScanFiles tables;
  std::string mask, field;
  Path folder;
};

ExitCode run_quad(const QuadArguments& given, const Arguments& arguments) {
  if (arguments.operands().size() != 1)
    throw InputError("eddy_quad takes the base name of eddy's outputs, as in 'eddy_quad corrected -idx ...'");
  const std::string base = without_image_extension(arguments.operands().front());
  Findings findings;
  const StoredCorrection stored(base, given.tables, given.mask, given.field, findings);
  const Quality quality(stored.problem(), stored.level(), stored.estimate(), stored.contrast_maps());
  Json figures{{"format_version", 1},
               {"program", "twinvox " TWINVOX_VERSION},
               {"volumes", stored.problem().volumes()},
               {"mean_movement_mm",
                std::accumulate(quality.absolute.begin(), quality.absolute.end(), 0.0) / stored.problem().volumes()}};
  for (const auto& [name, value] : quality.figures()) figures[name] = value;
  const std::string page =
      stored_eddy_page(base, stored.problem(), stored.level(), stored.estimate(), stored.contrast_maps()).text();

  const Path folder = given.folder.empty() ? Path(base + ".qc") : given.folder;
  std::error_code failure;
  create_directories(folder, failure);
  if (failure) throw InputError("cannot make the folder {}: {}; choose another", folder.string(), failure.message());
  write_atomically(folder / "qc.html", page);
  write_atomically(folder / "qc.json", json_text(figures));
  for (const std::string& warning : findings.warnings) fmt::print(stderr, "twinvox: warning: {}\n", printable(warning));
  fmt::print(stderr,
             "Wrote {} and qc.json. They are twinvox's page and figures, not FSL's: there is no qc.pdf, and eddy_squad "
             "does not read them\n",
             printable(folder / "qc.html"));
  return ExitCode::done;
}

}  // namespace

Command eddy_combine_command(CommonOptions& /*common*/) {
  return {.name = "eddy_combine",
          .summary =
              "Average the volumes of two corrected series of opposite phase encoding, into FOLDER/data, bvals and "
              "bvecs. FLAG is 1 to keep only the pairs, and 0 to keep all.",
          .operands = "POS BVALS BVECS COUNTS NEG BVALS BVECS COUNTS FOLDER FLAG",
          .example =
              "twinvox eddy_combine Pos Pos.bval Pos.bvec Pos_SeriesVolNum.txt \\\n      Neg Neg.bval Neg.bvec "
              "Neg_SeriesVolNum.txt data 1",
          .make_job = combine_job};
}

Command eddy_correct_command(CommonOptions& /*common*/) {
  return {.name = "eddy_correct",
          .summary = "Register each volume of a series affinely with one of them, for scripts that predate eddy.",
          .operands = "SERIES OUTPUT REFERENCE [trilinear|spline]",
          .example = "twinvox eddy_correct dwi corrected 0",
          .make_job = correct_job};
}

Command eddy_quad_command(CommonOptions& /*common*/) {
  const auto given = std::make_shared<QuadArguments>();
  const OptionGroup options{
      "Files",
      {{"--eddyIdx FILE", "The index that eddy had; also -idx", input(given->tables.index), required},
       {"--eddyParams FILE", "Its table of phase encodings; also -par", input(given->tables.acqp), required},
       {"-m, --mask IMAGE", "The brain", input(given->mask), required},
       {"-b, --bvals FILE", "The b-values", input(given->tables.bvals), required},
       {"-g, --bvecs FILE", "The gradients (default BASE.eddy_rotated_bvecs)", input(given->tables.bvecs)},
       {"-f, --field IMAGE", "The susceptibility field in Hz, to show", input(given->field)},
       {"-o, --output-dir FOLDER", "For qc.html and qc.json (default BASE.qc)", output(given->folder)},
       {"-s, --slspec FILE", "Accepted; the page does not depend on it"},
       {"-j, --json FILE", "Likewise"},
       {"-v, --verbose", "Likewise"}}};
  return {.name = "eddy_quad",
          .summary = "Write twinvox's page and figures of quality from the outputs of eddy.",
          .operands = "BASE",
          .example = "twinvox eddy_quad corrected -idx index.txt -par acqp.txt -m mask.nii.gz -b dwi.bval",
          .groups = {options},
          .run = [given](const Arguments& arguments) { return run_quad(*given, arguments); },
          .spellings = {{"-idx", "--eddyIdx"}, {"-par", "--eddyParams"}}};
}

}  // namespace twinvox::cli
