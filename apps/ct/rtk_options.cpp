#include "apps/ct/rtk_options.h"

#include "core/text.h"

namespace twinvox::cli {
namespace {

constexpr Bounds positive{1e-12, 1e12};
constexpr unsigned lengths = repeats | takes_fractions;

/// Entries that the list lacks stay as they are.
Binding sizes(Size3& member, Bounds bounds) {
  return {.member = &member, .set = [&member, bounds](const Value& value) {
            std::ranges::copy(value.integers(3, bounds), member.begin());
          }};
}

Binding coordinates(std::optional<Vec3>& member, Bounds bounds = {}) {
  return parsed(member, [bounds](const Value& value) { return vector_from(value, bounds); });
}

Mat3 matrix_from(const Value& value) {
  const std::vector<double> entries = value.numbers(9);
  if (entries.size() != 9) throw InputError("--{} takes nine numbers, row by row, not {}", value.name, entries.size());
  Mat3 matrix;
  for (int at = 0; at < 9; ++at) matrix.rows[at / 3][at % 3] = entries[at];
  return matrix;
}

std::vector<Path> images_from(const Value& value) {
  const std::vector<std::string_view> names = words(value.text, ",");
  if (names.empty()) throw InputError("--{} needs the name of an image", value.name);
  return {names.begin(), names.end()};
}

}  // namespace

Vec3 vector_from(const Value& value, Bounds bounds) {
  std::vector<double> values = value.numbers(3, bounds);
  values.resize(3, values.front());
  return {values[0], values[1], values[2]};
}

Binding orbit_number(double& member) { return number(member, {-1e9, 1e9}); }

Option geometry_option(Path& geometry) {
  return {"-g, --geometry FILE", "RTK geometry XML, or a table of 12 numbers a view as in ASTRA", input(geometry),
          required};
}

Option parallel_option(bool& is_parallel) {
  return {"--parallel", "The table's rows start with the direction of parallel rays, not with a source",
          turns_on(is_parallel), added_later};
}

Option config_option() {
  return {"--config FILE",
          "More options, one 'name = value' a line; the command line wins",
          {.read_config = [](const std::string& name) { return read_text(name, mebibyte); }},
          keeps_checkpoint};
}

Option hardware_option(CommonOptions& common) {
  using enum BackendChoice::Kind;
  return {"--hardware cpu|cuda", "cpu is --backend cpu; cuda prefers a GPU, as --backend auto does",
          choice(common.run.backend.kind, {{"cuda", automatic}, {"cpu", cpu}}), running};
}

Option position_option(std::optional<ct::PatientPosition>& position) {
  const auto named = [](const Value& value) {
    return static_cast<ct::PatientPosition>(
        value.choice({ct::patient_position_names.begin(), ct::patient_position_names.end()}));
  };
  return {
      "--patient-position HFS|HFP|FFS|FFP",
      "The volume is in the frame of a patient who lies so (default HFS for a TrueBeam scan, else the gantry's frame)",
      parsed(position, named)};
}

Option seed_option(ct::Noise& noise) {
  return {"--seed N", "Seed of the noise (default {})", integer(noise.seed, {0})};
}

Option poisson_option(ct::Noise& noise) {
  const auto set = [&noise](const Value& value) {
    const std::vector<double> values = value.numbers(2, {1e-12, 1e15});
    noise.photons = values[0];
    if (values.size() > 1) noise.attenuation = values[1];
  };
  return {"--poisson I0[,MU]",
          fmt::format("Add photon noise for I0 counts and MU per unit density (default {})", noise.attenuation),
          {.set = set},
          repeats};
}

OptionGroup ProjectionOptions::group() {
  FileSeries& files = request_.files;
  ct::Preprocessing& steps = request_.steps;
  ct::RtkView& first = orbit_.first;
  Binding folder = input(files.folder);
  folder.pattern = &files.pattern;
  return {
      "Projections",
      {{"-g, --geometry FILE",
        "RTK geometry XML, a table of 12 numbers a view as in ASTRA, or a scan: HDF5 (Data Exchange or NeXus), Zeiss "
        ".txrm, Bruker .log, Waygate .pca, Nikon .xtekct, Varian scan XML or Elekta _Frames.xml",
        input(request_.geometry)},
       {"--entry NAME", "The scan to take from an HDF5 file that holds several", text(request_.entry), added_later},
       {"--parallel",
        "The beam is parallel: in place of --sid and --sdd, or for a table whose rows start with the rays' direction",
        turns_on(request_.is_parallel), added_later},
       {"-p, --path FOLDER", "Folder of the projections (required, unless the scanner's file finds them)", folder},
       {"-r, --regexp PATTERN", "Regular expression that their names contain (required likewise)", text(files.pattern)},
       {"--sid MM", "In place of --geometry: source to isocentre", orbit_number(first.sid)},
       {"--sdd MM", "With --sid: source to detector; 0 for a parallel beam", orbit_number(first.sdd)},
       {"--arc DEGREES", "Without --geometry: arc that the views share (default {}); negative turns the other way",
        orbit_number(orbit_.arc)},
       {"--first_angle DEGREES", "Without --geometry: gantry angle of the first view (default {})",
        orbit_number(first.gantry)},
       {"--proj_iso_x MM", "Without --geometry: offset of the detector along its rows", orbit_number(first.offset_x)},
       {"--proj_iso_y MM", "Without --geometry: offset of the detector along the axis", orbit_number(first.offset_y)},
       {"--in_angle DEGREES", "Without --geometry: roll about the central ray", orbit_number(first.in_plane)},
       {"--angles FILE", "The angle of each view in degrees, one to a line; in place of --arc, or of a scanner's own",
        input(request_.angles), added_later},
       {"--axis-column COLUMN", "Where the rotation axis lies in the stored images, counted from 0, such as 1023.5",
        number(request_.axis_column, {0, max_axis_samples}), added_later},
       {"--nsort", "Order the files by number, not alphabetically", turns_on(files.numeric)},
       {"--submatch N", "Group of the pattern that orders them (default {}, the whole match)",
        integer(files.sort_group, {0, 99})},
       {"--sinogram", "The one 2-D image holds a one-row view in each row", turns_on(request_.sinogram)},
       {"--component N", "Channel to read (default 0)", integer(request_.component, {0, 255})},
       {"--neworigin U,V,W", "Replace the position of the first pixel's centre", coordinates(request_.origin), lengths},
       {"--newspacing U,V,W", "Replace the pixel spacing", coordinates(request_.spacing, positive), lengths},
       {"--newdirection 9 VALUES", "Replace the direction matrix, row by row", parsed(request_.direction, matrix_from),
        repeats},
       {"--lowercrop U,V,W", "Columns, rows and views to drop from the start",
        sizes(steps.lower_crop, {0, max_axis_samples}), repeats},
       {"--uppercrop U,V,W", "Columns, rows and views to drop from the end",
        sizes(steps.upper_crop, {0, max_axis_samples}), repeats},
       {"--radius U,V,W", "Radius of a conditional median filter", sizes(steps.median_radius, {0, 32}), repeats},
       {"--multiplier K", "It replaces pixels over K standard deviations from the median (default {})",
        number(steps.median_multiplier, {0})},
       {"--binning U,V,W", "Average blocks of pixels; missing entries are 1",
        sizes(steps.binning, {1, max_axis_samples}), repeats},
       {"--spr RATIO", "Subtract constant scatter with this scatter-to-primary ratio", number(scatter_.ratio, {0})},
       {"--nonneg COUNT", "Least count that scatter subtraction leaves (default {})",
        number(scatter_.least_count, {0, 65536})},
       {"--airthres COUNT", "Count above which it takes a pixel for air (default {})", number(scatter_.air_count, {0})},
       {"--i0 COUNT",
        "Open-beam level of counts of any type (default 65535 for 16 bits); 0 estimates it for each 16-bit view",
        number(steps.open_beam, {0})},
       {"--idark COUNT", "Dark level of counts (default 0)", number(steps.dark, {0})},
       {"--flat FILE,...", "Images of the open beam, which are averaged; in place of --i0",
        parsed(request_.flats, images_from, FileRole::input_list), repeats},
       {"--flat-after FILE,...", "The same from the end of the scan; each view's flat then lies between the two",
        parsed(request_.flats_after, images_from, FileRole::input_list), repeats | added_later},
       {"--dark FILE,...", "Images without the beam, which are averaged; needs --flat",
        parsed(request_.darks, images_from, FileRole::input_list), repeats},
       {"--bad-pixels", "Find dead, hot and stuck pixels, and fill them from their neighbours",
        turns_on(request_.faults.bad_pixels)},
       {"--rings PIXELS", "Suppress rings up to this many pixels wide; 2 suits most scans",
        integer(request_.faults.ring_width, {0, 64})},
       {"--partial-rings", "With --rings: also thin ones that last for only part of the scan, down to a sixth",
        turns_on(request_.faults.partial_rings), added_later},
       {"--zingers SHARE", "Remove spots that exceed their surroundings by this share of the open beam, such as 0.1",
        number(steps.zingers, {1e-6, 1e6}), added_later},
       {"--drift", "Correct changes in the source's intensity, by the pixels that always see air",
        turns_on(steps.drift), added_later},
       {"--paganin RATIO", "Retrieve the phase by Paganin's method, for this delta / beta; 100 to 1000 is usual",
        number(steps.delta_beta, {1e-6, 1e9}), added_later},
       {"--energy KEV", "With --paganin: energy of the photons (default as the scan records)",
        number(request_.beam.energy_kev, {1e-3, 1e5}), added_later},
       {"--propagation MM", "With --paganin: sample to detector (default as the scan records, or --sdd less --sid)",
        number(request_.beam.propagation_mm, {1e-9, 1e9}), added_later},
       {"--hardening A", "Correct beam hardening: a line integral p becomes p + A p^2; try 0 to 0.5",
        number(hardening_, {-10, 10}), added_later},
       {"--nolineint", "Take no logarithm of 16-bit counts", turns_off(steps.logarithm)},
       {"--wpc C0,C1,...", "Water precorrection: a polynomial of the line integral",
        numbers(steps.water_polynomial, 32), repeats}}};
}

const StoredViews& ProjectionOptions::open_files(const Arguments& arguments, Job& job, const Path& geometry) const {
  ProjectionsRequest request = request_;
  if (!geometry.empty()) request.geometry = geometry;
  const ct::RtkView& first = orbit_.first;
  if (request.geometry.empty()) {
    if (!request.is_parallel && (!arguments.has(&first.sid) || !arguments.has(&first.sdd)))
      throw InputError("--geometry FILE is required, or else --sid and --sdd, or --parallel; --help shows an example");
    if ((first.sid == 0 && !request.is_parallel) || orbit_.arc == 0)
      throw InputError("neither --sid nor --arc may be 0");
    if (!request.angles.empty())
      arguments.refuse({&orbit_.arc, &first.gantry}, "--angles takes the place of --{}; leave one of them out");
    if (request.axis_column)
      arguments.refuse({&first.offset_x}, "--axis-column takes the place of --{}; leave one of them out");
    request.orbit = orbit_;
  } else {
    arguments.refuse(
        {&first.sid, &first.sdd, &orbit_.arc, &first.gantry, &first.offset_x, &first.offset_y, &first.in_plane},
        "--{} describes a scan that has no --geometry; leave one of them out");
  }
  if (arguments.has(&hardening_)) {
    arguments.refuse({&request_.steps.water_polynomial}, "--hardening is a short form of --{}; leave one of them out");
    request.steps.water_polynomial = {0, 1, hardening_};
  }
  if (!request.steps.delta_beta)
    arguments.refuse({&request_.beam.energy_kev, &request_.beam.propagation_mm},
                     "--{} is used only by --paganin; give that too");
  if (request.faults.partial_rings && request.faults.ring_width == 0)
    throw InputError("--partial-rings needs --rings, for the width of the widest");
  if (request.steps.dark == 0.0) request.steps.dark.reset();
  if (scatter_.ratio != 0 || arguments.has(&scatter_.least_count)) request.steps.scatter = scatter_;
  return job.keep<StoredViews>(request, job);
}

ct::Scan& ProjectionOptions::open(const Arguments& arguments, Job& job, ct::Scan::Rows rows) const {
  const StoredViews& files = open_files(arguments, job);
  return job.keep<ct::Scan>(files, files.settings(), rows, job.findings);
}

OptionGroup GridOptions::group(const char* title) {
  const auto is_own = [this] { return !like_; };
  const Binding size = only_if(is_own, integers(size_, 3, {1, max_axis_samples}));
  return {title,
          {{"--size X,Y,Z", "Samples along each axis (default {}); missing entries repeat the first", size, repeats},
           {"--dimension X,Y,Z", "The same as --size", size, repeats | gives_way},
           {"--spacing X,Y,Z", "Distance between samples (default {}); missing entries repeat the first",
            only_if(is_own, numbers(spacing_, 3, positive)), lengths},
           {"--origin X,Y,Z", "Position of the first sample's centre (default centred)",
            only_if(is_own, numbers(origin_, 3)), lengths},
           {"--direction 9 VALUES", "Direction matrix, row by row (default the identity)",
            only_if(is_own, parsed(direction_, matrix_from)), repeats},
           {"--like FILE", "Take all of these from an image instead", input(like_)}}};
}

Grid GridOptions::grid() const {
  if (like_) return require_image(*like_).grid;
  Grid grid{.direction = direction_.value_or(Mat3())};
  for (int axis = 0; axis < 3; ++axis) {
    grid.size[axis] = size_[axis < std::ssize(size_) ? axis : 0];
    grid.spacing[axis] = spacing_[axis < std::ssize(spacing_) ? axis : 0];
    grid.origin[axis] = axis < std::ssize(origin_)
                            ? origin_[axis]
                            : -0.5 * grid.spacing[axis] * static_cast<double>(grid.size[axis] - 1);
  }
  return grid;
}

Grid GridOptions::grid(Job& job) const {
  const Grid given = grid();
  if (!like_ || like_->empty()) return given;
  const StoredImage like = require_image(*like_);
  check_placement(like, job.findings);
  job.add_inputs({like.path, like.data_file});
  return given;
}

Grid GridOptions::detector(const ct::Geometry& geometry, const Arguments& arguments, Job& job) const {
  if (!geometry.pixel_size) return grid(job);
  arguments.refuse({&spacing_, &origin_, &direction_}, "the geometry's vectors place the pixels; leave out --{}");
  return ct::centred_detector(grid(job).size, *geometry.pixel_size);
}

OptionGroup VolumeOptions::group() {
  const auto sets_axial = [this](bool is_axial) {
    return parsed(settings_.axial, [is_axial](const Value&) { return is_axial; });
  };
  return grid_.group("Volume").add(
      {position_option(settings_.position),
       {"--axial",
        "Store the same voxels in slices across the rotation axis (default for HDF5, Zeiss, Bruker and Waygate scans, "
        "and for a file a slice)",
        sets_axial(true), added_later},
       {"--no-axial", "Store them along the grid's own axes", sets_axial(false), added_later}});
}

std::vector<Option> VolumeOptions::corrections(unsigned traits) {
  return {{"--calibrate", "First find the axis offset and the detector roll, as 'twinvox calibrate' does",
           turns_on(settings_.calibrate), traits},
          {"--fit", "Choose a volume that just holds the field of view; --size or --spacing may be given",
           turns_on(fits_), traits},
          {"--fov-mask", "Set voxels outside the field of view to air", turns_on(settings_.mask), traits},
          {"--hounsfield WATER", "Write Hounsfield units, given the attenuation of water, such as 0.02 per mm",
           number(settings_.water, {1e-12}), traits}};
}

std::optional<ct::VolumeFit> VolumeOptions::fit(const Arguments& arguments) const {
  if (arguments.count(&settings_.axial) > 1) throw InputError("give --axial or --no-axial, not both");
  if (!fits_) return std::nullopt;
  const bool has_size = grid_.has_size(arguments), has_spacing = grid_.has_spacing(arguments);
  if (grid_.is_placed() || (has_size && has_spacing))
    throw InputError(
        "--fit places the volume itself; give it at most one of --size and --spacing, and no --origin, --direction or "
        "--like");
  const Grid given = grid_.grid();
  return ct::VolumeFit{has_size ? std::optional(given.size) : std::nullopt,
                       has_spacing ? std::optional(given.spacing) : std::nullopt};
}

}  // namespace twinvox::cli
