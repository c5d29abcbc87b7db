#include "apps/cli/command.h"
#include "core/text.h"
#include "dwi/topup/apply_topup.h"
#include "io/fsl/field_files.h"
#include "io/fsl/fsl_writer.h"
#include "io/fsl/scan_tables.h"
#include "options/topup_options.h"

namespace twinvox::cli {
namespace {

constexpr size_t most_series = 128;

struct ApplyTopupArguments {
  std::vector<std::string> series;
  std::vector<int64_t> rows;  ///< For each series: of the encodings and of topup's movements, from 1.
  Path encodings;
  std::string topup, base;
  ApplyTopupSettings settings;
  PixelType pixels = PixelType::float32;
};

std::vector<std::string> series_from(const Value& value) {
  std::vector<std::string> series;
  for (const std::string_view name : words(value.text, ",")) series.emplace_back(trimmed(name));
  return series;
}

/// Gives each series its row of the table, and topup's movement for that row.
std::vector<DistortedSeries> distorted_series(const ApplyTopupArguments& given, const std::vector<FslImage>& images,
                                              const FieldFile& field, Job& job) {
  const std::vector<Encoding> table = read_phase_encodings(given.encodings);
  std::vector<DistortedSeries> series;
  for (size_t k = 0; k < images.size(); ++k) {
    const int64_t row = given.rows[k];
    if (row > std::ssize(table)) {
      throw InputError("--inindex names row {}, but {} has {}; count its rows from 1", row, given.encodings.string(),
                       table.size());
    }
    const bool has_pose = row <= std::ssize(field.poses);
    if (!has_pose) {
      job.findings.warn("--inindex names row {}, and {}_movpar.txt has {}; {} is taken to be unmoved", row, given.topup,
                        field.poses.size(), images[k].name());
    }
    series.push_back({&images[k], table[row - 1], has_pose ? field.poses[row - 1] : Pose()});
    job.add_inputs(images[k].files());
  }
  return series;
}

/// Warns after the last volume if any values were clipped.
VolumeSink series_sink(const Path& base, OutputType type, const FslHeader& header, int64_t volumes, Monitor& monitor) {
  const auto writer = std::make_shared<FslWriter>(base, type, header, volumes);
  return [writer, left = volumes * header.grid().voxels(), &monitor](std::span<float> samples) mutable {
    writer->append(samples);
    left -= std::ssize(samples);
    if (left > 0 || writer->clipped() == 0) return;
    monitor.warn(fmt::format("{} values lay outside the range of --datatype and were clipped; float keeps them",
                             writer->clipped()));
  };
}

void applytopup_job(const ApplyTopupArguments& given, Job& job) {
  const std::string base = without_image_extension(given.base);
  const OutputType type = output_type_from_environment();
  if (given.series.size() != given.rows.size()) {
    throw InputError("--imain names {} series and --inindex {}; give one row of {} for each series",
                     given.series.size(), counted(std::ssize(given.rows), "row"), given.encodings.string());
  }
  if (Path(base).filename().empty())
    throw InputError("--out={} names no file; add a name, as in --out=corrected", given.base);

  const auto& images = job.keep<std::vector<FslImage>>(given.series.begin(), given.series.end());
  const FslImage& first = images.front();
  const FieldFile field = FieldFile::from_topup(given.topup, first);
  job.add_inputs(field.files);
  job.add_inputs({given.encodings});
  const auto open_sink = [&job, &first, base, type, pixels = given.pixels](Monitor& monitor) {
    return series_sink(job.staged(base), type, first.header().with_pixels(pixels), first.volumes(), monitor);
  };
  job.set_operation<ApplyTopup>(distorted_series(given, images, field, job), given.encodings, field, given.settings,
                                open_sink);
  const bool rounds = given.pixels < PixelType::float32;  // Which may go either way.
  add_image_outputs(job.outputs, type, base, rounds ? Tolerance{.max_absolute = 1} : Tolerance{.relative_l2 = 1e-4});
  job.disk += type.disk_for(first.samples(), given.pixels);
  job.write_all_in_last_unit();
}

}  // namespace

Command applytopup_command(CommonOptions& /*common*/) {
  using enum PixelType;
  const auto given = std::make_shared<ApplyTopupArguments>();
  OptionGroup group{
      "Correction",
      {{"-i, --imain LIST", "Series to correct; several are merged, volume by volume",
        parsed(given->series, series_from, FileRole::input_list), required},
       {"-a, --datain FILE", "The table of phase encodings that topup had", input(given->encodings), required},
       {"-x, --inindex LIST", "The row of that table for each series, from 1", integers(given->rows, most_series, {1}),
        required},
       {"-t, --topup BASE", "The field, as topup wrote it", input(given->topup), required},
       {"-o, --out IMAGE", "The corrected series", text(given->base, FileRole::output_image), required}}};
  group.add(applytopup_options(given->settings))
      .add({{"-d, --datatype TYPE", "float (default), char, short, int or double",
             choice(given->pixels,
                    {{"float", float32}, {"char", uint8}, {"short", int16}, {"int", int32}, {"double", float64}})}});
  for (Option& option : group.options) option.traits |= letter_takes_equals;
  return {
      .name = "applytopup",
      .summary = "Correct series with a field from topup, like FSL's applytopup.",
      .example = "twinvox applytopup --imain=dwi --inindex=1 --datain=acqp.txt --topup=field --method=jac --out=dwi2",
      .groups = {group},
      .make_job = [given](const Arguments&, Job& job) { applytopup_job(*given, job); }};
}

}  // namespace twinvox::cli
