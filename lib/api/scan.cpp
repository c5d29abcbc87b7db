#include "api/scan.h"

#include <regex>

#include "api/option_rows.h"
#include "core/parallel.h"
#include "core/text.h"
#include "ct/calibrate/calibrate.h"
#include "ct/preprocess/flat_frames.h"

namespace twinvox::v1 {

struct Calibration::Values {
  std::optional<Geometry> geometry;
  Report report;
};

namespace {

using OptionValues = Hidden::ValuesOf<Options>;

/// The same pixels, placed otherwise.
class PlacedViews final : public Source {
 public:
  PlacedViews(const Source& stored, const twinvox::Grid& detector) : stored_(stored), grid_(detector) {
    grid_.size = stored.grid().size;
  }

  const twinvox::Grid& grid() const override { return grid_; }
  std::string name() const override { return stored_.name(); }
  std::string name_at(int64_t view) const override { return stored_.name_at(view); }
  void read(int64_t view, Range rows, std::span<float> pixels) const override { stored_.read(view, rows, pixels); }
  int64_t scratch_bytes(int64_t rows) const override { return stored_.scratch_bytes(rows); }
  const float* on_device() const override { return stored_.on_device(); }

 private:
  const Source& stored_;
  twinvox::Grid grid_;
};

/// The units are views.
class WriteLineIntegrals final : public Operation {
 public:
  WriteLineIntegrals(ct::Scan& scan, Sink& output) : scan_(scan), output_(output) {
    output.set_layout(scan.grid(), 1);
    outline_ = {.units = scan.grid().size[2], .share_granule = 1};
  }

  void prepare(const Context& context) override { scan_.prepare(context); }
  void compute(Range units, const Context& context) override {
    const Source& views = scan_.views(context.store);
    const Size3& size = views.grid().size;
    compute_planes(output_, units, context, [&](Range some, std::span<float> pixels) {
      parallel_for(some.size(), [&, count = size[0] * size[1]](int64_t k) {
        views.read(some.begin + k, {0, size[1]}, pixels.subspan(k * count, count));
      });
    });
  }

 private:
  ct::Scan& scan_;
  Sink& output_;
};

/// Those that are corrections, or else the others.
OptionValues part_of(const Options& options, bool wants_corrections) {
  static const std::vector corrections = Options::help("corrections");
  const auto is_unwanted = [&](const auto& entry) {
    return std::ranges::any_of(corrections, [&](const auto& row) { return row.front() == entry.first; }) !=
           wants_corrections;
  };
  OptionValues part = Hidden::values_of(options);
  std::erase_if(part.texts, is_unwanted);
  std::erase_if(part.images, is_unwanted);
  return part;
}

Options only_corrections(const Options& options) { return Hidden::made<Options>(part_of(options, true)); }

const FlatField* flat_field_of(Call& call, const ProjectionsRequest& request, const twinvox::Grid& detector) {
  if (request.flats.empty() && !request.darks.empty()) refuse("--dark needs --flat; for one dark level, use --idark");
  if (request.flats.empty() && !request.flats_after.empty())
    refuse("--flat-after needs --flat, for the open beam before the scan");
  if (request.flats.empty()) return nullptr;
  const auto frames_of = [&](const std::vector<Path>& option) {
    std::vector<ct::Frames> frames;
    for (const Path& name : option) {
      const Source& image = *call.image(name);
      const Size3& size = image.grid().size;
      frames.push_back(
          {image.name(), {size[0], size[1], size[2] * image.volumes()}, std::bind_front(&Source::read, &image)});
      ct::check_frames(frames.back(), detector);
    }
    return frames;
  };
  std::vector<std::vector<ct::Frames>> flats{frames_of(request.flats)};
  std::vector<double> flat_views;
  if (!request.flats_after.empty()) {
    flats.push_back(frames_of(request.flats_after));
    flat_views = {0, static_cast<double>(detector.size[2] - 1)};
  }
  auto& field = call.keep<FlatField>();
  field.exposures = ct::exposures_between(flat_views, detector.size[2]);
  call.on_start.emplace_back(
      [flats, darks = frames_of(request.darks), &field] { ct::average_frames(flats, darks, field); });
  return &field;
}

const Source& open_array(Call& call, const Image& projections, const ProjectionsRequest& request,
                         ct::ScanSettings& settings) {
  const ImageSource& stored = call.source(projections, "the projections");
  if (stored.volumes() != 1) refuse("{} holds {} scans; give one", stored.name(), stored.volumes());
  const SampleType type = stored.image().type;
  const ct::Preprocessing& steps = request.steps;
  settings = {.geometry_name = "that was given",
              .is_finite = type > SampleType::float64,
              .beam = request.beam,
              .flat_field = flat_field_of(call, request, stored.grid()),
              .steps = steps,
              .faults = request.faults};
  // A file of uint16 holds counts, but in an array that is only one more type of number unless an option says so.
  const bool holds_counts = type == SampleType::uint16 && (steps.open_beam || steps.dark || steps.scatter);
  using enum ct::StoredValues;
  settings.values = settings.flat_field != nullptr ? transmissions
                    : holds_counts                 ? counts
                    : settings.is_finite           ? integers
                                                   : reals;
  if (stored.on_device() != nullptr)
    settings.is_finite = call.card()->all_finite({stored.on_device(), static_cast<size_t>(stored.grid().samples())});
  return stored;
}

bool has_same_pixels(const twinvox::Grid& one, const twinvox::Grid& other) {
  const auto agree_at = [&](const Vec3& index) {
    const Vec3 apart = one.position(index) - other.position(index);
    return std::hypot(apart.x, apart.y) < 1e-3 * std::min(one.spacing.x, one.spacing.y);
  };
  const Vec3 last = ct::last_index(one);
  return one.size[0] == other.size[0] && one.size[1] == other.size[1] && agree_at({}) && agree_at({last.x, 0, 0}) &&
         agree_at({0, last.y, 0});
}

struct OpenedScan {
  ct::Scan& scan;
  std::optional<ct::PatientPosition> position;

  /// `views` are those of the stored images, in the frame in which they were given.
  Geometry geometry(const ct::Geometry& views) const {
    return Hidden::made<Geometry>({views, scan.stored_grid(), position});
  }
};

OpenedScan open_with(Call& call, const Scan& scan, ct::Scan::Rows rows) {
  const auto& [projections, options, geometry] = Hidden::values_of(scan);
  cli::ProjectionOptions given;
  std::optional<ct::PatientPosition> position;
  ct::ScanSettings settings;
  const bool is_array = projections.volumes() > 0;
  if (!is_array && !options.images.empty())
    refuse("--{} is an image, and a scan in files takes the name of a file; give that", options.images.begin()->first);
  const cli::Arguments arguments =
      call.parse(joined(is_array ? OptionRows() : reading_rows(given, position), given.corrections()), options);
  const Source* stored = is_array ? &open_array(call, projections, given.corrections_of(arguments), settings)
                                  : &open_scan_files(call, given.request(arguments), settings);
  if (!position) position = settings.usual_position;
  if (!geometry) return {call.keep<ct::Scan>(*stored, settings, rows, call.findings), position};

  const auto& rays = Hidden::values_of(*geometry);
  const Size3 &size = stored->grid().size, &wanted = rays.detector.size;
  const bool is_for_stored = size[0] == wanted[0] && size[1] == wanted[1];
  if (is_array && size != wanted) {
    refuse("{} are {} views of {} rows and {} columns, and the geometry has {}, {} and {}; check the order of the axes",
           stored->name(), size[2], size[1], size[0], wanted[2], wanted[1], wanted[0]);
  }
  if (is_for_stored) stored = &call.keep<PlacedViews>(*stored, rays.detector);
  settings.geometry = rays.geometry;
  settings.orbit.reset();
  if (rays.position && rays.position != settings.usual_position) settings.usual_position.reset();
  std::ranges::copy(rays.warnings, back_inserter(call.findings.warnings));
  auto& opened = call.keep<ct::Scan>(*stored, settings, rows, call.findings);
  if (!is_for_stored && !has_same_pixels(opened.stored_grid(), rays.detector))
    refuse(
        "the geometry's detector is neither that of {}, nor what cropping and binning leave of it; use this scan's own",
        stored->name());
  return {opened, rays.position ? rays.position : position};
}

/// Later calls open the files again, perhaps from another folder.
void make_paths_absolute(OptionValues& options) {
  cli::ProjectionOptions unused;
  for (const cli::Option& row : unused.group().options) {
    if (row.binding.role == cli::FileRole::none || !options.texts.contains(row.name) ||
        options.images.contains(row.name))
      continue;
    std::string& text = options.texts[row.name];
    std::vector<std::string> paths;
    for (const std::string_view name : words(text, row.binding.role == cli::FileRole::input_list ? "," : ""))
      paths.push_back(std::filesystem::absolute(name));
    text = fmt::format("{}", fmt::join(paths, ","));
  }
}

}  // namespace

OptionValues without_corrections(const Options& options) { return part_of(options, false); }

ct::Scan& open_scan(Call& call, const Scan& scan, const Options& options, ct::Scan::Rows rows, const Grid& grid,
                    ct::VolumeSettings& volume) {
  volume.volume = checked_grid(grid, "the volume");
  volume.axial = false;
  const OpenedScan opened = open_with(call, scan.with_corrections(only_corrections(options)), rows);
  volume.position = opened.position;
  note_dependence(call, opened.scan.as_stored(opened.scan.geometry()), volume);
  call.depends_on(opened.scan.grid());
  return opened.scan;
}

Scan::Scan(const Image& projections, const Geometry& geometry, const Options& corrections) {
  if (projections.volumes() == 0) refuse("the projections are no image; give them a grid and samples");
  *this = Hidden::made<Scan>({projections, Hidden::values_of(corrections), geometry});
}

Scan Scan::read(const std::string& path, const Options& options) {
  OptionValues all = Hidden::values_of(options);
  const Path given = path;
  if (!exists(given)) refuse("{} does not exist; check the path", path);
  const auto set = [&](const std::string& name, const std::string& text) {
    if (!all.texts.emplace(name, text).second) refuse("{} takes the place of --{}; leave that out", path, name);
  };
  if (is_directory(given)) {
    set("path", path);
  } else if (all.texts.contains("path") || with_public_errors([&] { return describes_scan(given); })) {
    set("geometry", path);
  } else {
    set("path", absolute(given).parent_path());
    set("regexp",
        "(^|/)" + std::regex_replace(given.filename().string(), std::regex(R"([.^$|()\[\]{}*+?\\])"), R"(\$&)") + "$");
  }
  make_paths_absolute(all);
  const Scan scan = Hidden::made<Scan>({.options = all});
  scan.geometry();  // Refuses at once what is wrong in the headers.
  return scan;
}

Geometry Scan::geometry() const {
  std::optional<Geometry> geometry;
  examine([&](Call& call) {
    const OpenedScan opened = open_with(call, *this, ct::Scan::Rows::as_stored);
    geometry = opened.geometry(opened.scan.as_stored(opened.scan.geometry()));
  });
  return geometry.value();
}

Scan Scan::with_geometry(const Geometry& geometry) const {
  return Hidden::changed(*this, [&](Values& values) { values.geometry = geometry; });
}

Scan Scan::with_corrections(const Options& corrections) const {
  if (const auto others = without_corrections(corrections).texts; !others.empty())
    refuse("--{} is no correction; check its name", excerpt(others.begin()->first));
  OptionValues more = Hidden::values_of(corrections);
  make_paths_absolute(more);
  return Hidden::changed(*this, [&](Values& values) {
    for (const auto& [name, text] : more.texts) values.options.texts[name] = text, values.options.images.erase(name);
    values.options.images.merge(more.images);
  });
}

Report Scan::line_integrals(const Output& projections, const RunOptions& run) const {
  return call("line-integrals", run, [&](Call& call) -> Operation& {
    call.computes_on_host = true;
    ct::VolumeSettings unused;
    return call.keep<WriteLineIntegrals>(open_scan(call, *this, {}, ct::Scan::Rows::as_stored, {}, unused),
                                         call.sink(projections));
  });
}

Geometry Calibration::geometry() const { return Hidden::values_of(*this).geometry.value(); }
Report Calibration::report() const { return Hidden::values_of(*this).report; }

Calibration calibrate(const Scan& scan, const Options& options, const RunOptions& run) {
  Hidden::ValuesOf<Calibration> result;
  result.report = call("calibrate", run, [&](Call& call) -> Operation& {
    call.computes_on_host = true;
    call.parse({}, without_corrections(options));
    const OpenedScan opened =
        open_with(call, scan.with_corrections(only_corrections(options)), ct::Scan::Rows::across_axis);
    const auto take = [&result, &given = Hidden::values_of(scan), opened](const ct::Geometry& views, Monitor&) {
      result.geometry = Hidden::changed(opened.geometry(views), [&](Hidden::ValuesOf<Geometry>& found) {
        if (given.projections.volumes() == 0) return;
        // Only a geometry places the pixels of an array, so this one has to describe them as they are stored.
        found.detector = Hidden::values_of(given.geometry.value()).detector;
        found.detector.size[2] = std::ssize(views.views);
      });
    };
    return call.keep<ct::Calibrate>(opened.scan, take, nullptr, call.findings);
  });
  return Hidden::made<Calibration>(std::move(result));
}

}  // namespace twinvox::v1
