#include "ct/fdk/fdk.h"
#include "apps/ct/rtk_options.h"
#include "core/text.h"
#include "report/fdk_page.h"

namespace twinvox::cli {
namespace {

constexpr double fdk_tolerance = 1e-4;

struct FdkArguments {
  ct::FdkSettings settings;
  ProjectionOptions projections;
  VolumeOptions volume{settings};
  OutputOptions output;
  FilterOptions filter;
  std::optional<Path> signal, dvf;
};

SlabChoice slab_from(const Value& value) {
  const std::vector<std::string_view> parts = words(value.text, "/");
  const auto part = [&](size_t index) { return parts.size() == 2 ? parse_number(parts[index]).value_or(0) : 0; };
  if (value.text.find_first_not_of("0123456789/") != std::string::npos || part(0) < 1 || part(0) > part(1) ||
      part(1) > max_axis_samples)
    throw InputError("--slab takes a number from 1 and the count of slabs, such as 3/8, not '{}'", excerpt(value.text));
  return {std::llround(part(0)), std::llround(part(1))};
}

Range slices_from(const Value& value) {
  const std::vector<std::string_view> ends = words(value.text, ":");
  const auto end = [&](size_t index) { return ends.size() == 2 ? parse_number(ends[index]).value_or(0) : 0; };
  if (value.text.find_first_not_of("0123456789:") != std::string::npos || std::ranges::count(value.text, ':') != 1 ||
      end(0) >= end(1) || end(1) > max_axis_samples) {
    throw InputError(
        "--slices takes the first slice, from 0, and the one after the last, such as 100:101 for one slice, not '{}'",
        excerpt(value.text));
  }
  return {std::llround(end(0)), std::llround(end(1))};
}

SlabChoice join_from(const Value& value) { return {0, value.integer({1, max_axis_samples})}; }

std::unique_ptr<Source> open_slab(const Path& output, int64_t count, int64_t number, const Grid& wanted) {
  const Path path = slab_file(output, {number, count});
  const std::string remedy = fmt::format("run the command with --slab {}/{}", number, count);
  if (!exists(path)) throw InputError("{} is missing; {}", path.string(), remedy);
  const StoredImage slab = require_image(path);
  const auto is_misplaced = [&](const Vec3& index) {
    return norm(slab.grid.position(index) - wanted.position(index)) > 1e-3 * norm(wanted.spacing);
  };
  if (slab.decode || slab.grid.size != wanted.size || is_misplaced({}) || is_misplaced(to_vector(wanted.size)))
    throw InputError("{} is no slab of this volume; {}", path.string(), remedy);
  return std::make_unique<FileSource>(path, std::vector{slab});
}

void fdk_job(const FdkArguments& given, const Arguments& arguments, const CommonOptions& common, Job& job) {
  if (given.signal || given.dvf) {
    throw InputError(
        "motion compensation (--signal, --dvf) is not supported; leave both out, or use rtkfdk for this scan");
  }
  if (arguments.count(&common.slabs) > 1) throw InputError("give --slab or --join, not both");
  ct::FdkSettings settings = given.settings;
  settings.options = given.filter.options(arguments);
  if (settings.slices) {
    arguments.refuse({&common.slabs}, "--slices does not go with --slab or --join; leave one of them out");
    settings.prefers_axial = true;
  }
  settings.slabs = common.slabs;
  settings.prefers_axial |= given.output.is_a_file_a_slice();
  settings.wants_value_sample = given.output.finds_range(settings);
  settings.fit = given.volume.fit(arguments);
  ct::Scan& scan = open_scan(given.projections.request(arguments), job);
  settings.volume = given.volume.grid(job);
  settings.has_chosen_axes = given.volume.has_chosen_axes();
  const Path &path = given.output.path(), &page = common.run.page;
  if (settings.slabs.number > 0) {
    job.set_operation<ct::Fdk>(scan, settings, job.sink(slab_file(path, settings.slabs), Tolerance{fdk_tolerance}));
    return;
  }

  FileSink& volume = given.output.open_volume(job, fdk_tolerance, settings, scan);
  ct::Fdk& fdk = settings.slabs.count == 0 ? job.set_operation<ct::Fdk>(scan, settings, volume)
                                           : job.set_operation<ct::JoinSlabs>(
                                                 scan, settings, std::bind_front(open_slab, path, settings.slabs.count),
                                                 !page.empty(), volume);
  if (fdk.samples_values()) volume.take_range_from(std::bind_front(&ct::Fdk::sample_values, &fdk));
  if (page.empty()) return;
  job.outputs.push_back({page});
  job.on_finish.emplace_back([&, page, window = given.output.window()](Monitor&) {
    write_atomically(job.staged(page), fdk_page(volume.name(), window, fdk.gantry_grid(),
                                                std::bind_front(&ImageWriter::read, &volume.file()), scan.grid(),
                                                fdk.problem(), job.findings));
  });
}

}  // namespace

Command fdk_command(CommonOptions& common) {
  const auto given = std::make_shared<FdkArguments>();
  ct::FdkSettings& settings = given->settings;
  const OptionGroup outputs = given->output.volume_group().add(
      {html_option(common, "Also write a page with slices, the weights and the field of view"),
       {"--slab K/N", "Compute only slab K of N, from 1, into OUTPUT.slab-K-of-N.mha", parsed(common.slabs, slab_from)},
       {"--join N", "Make the output from the files of that many slabs", parsed(common.slabs, join_from), running}});
  const OptionGroup volume = given->volume.group().add(
      {{"--slices A:B", "Only the axial slices from A up to, but not including, B; the first is 0",
        parsed(settings.slices, slices_from), added_later}});
  OptionGroup method{"Reconstruction", given->filter.rows()};
  method.add(given->volume.corrections());
  const OptionGroup from_rtk{"From rtkfdk",
                             {hardware_option(common),
                              {"-d, --divisions N", "At least this many slabs (default as memory needs)",
                               integer(settings.wishes.least_slabs, {1}), keeps_checkpoint},
                              {"--subsetsize N", "At most this many views in a batch (default as memory allows)",
                               integer(settings.wishes.most_batch_views, {1}), keeps_checkpoint},
                              {"-l, --lowmem", "Read views on demand, as twinvox always does", {}, keeps_checkpoint},
                              config_option(),
                              {"--signal FILE", "Motion compensation; refused", input(given->signal)},
                              {"--dvf FILE", "Motion compensation; refused", input(given->dvf)}}};
  return {
      .name = "fdk",
      .summary = "Reconstruct a cone-beam or parallel-beam CT scan, like rtkfdk.",
      .example = "twinvox fdk -p scan -r projections.mha -g geometry.xml --size 512 --spacing 0.5 -o volume.mha",
      .groups = {given->projections.group(), volume, outputs, method, from_rtk},
      .make_job = [given, &common](const Arguments& arguments, Job& job) { fdk_job(*given, arguments, common, job); },
      .can_split = true};
}

}  // namespace twinvox::cli
