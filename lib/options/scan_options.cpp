#include "options/scan_options.h"

#include "core/error.h"
#include "core/text.h"

namespace twinvox::cli {
namespace {

/// Entries that the list lacks stay as they are.
Binding sizes(Size3& member, Bounds bounds) {
  return {.member = &member, .set = [&member, bounds](const Value& value) {
            std::ranges::copy(value.integers(3, bounds), member.begin());
          }};
}

Binding coordinates(std::optional<Vec3>& member, Bounds bounds = {}) {
  return parsed(member, [bounds](const Value& value) { return vector_from(value, bounds); });
}

std::vector<Path> images_from(const Value& value) {
  const std::vector<std::string_view> names = words(value.text, ",");
  if (names.empty()) throw InputError("--{} needs the name of an image", value.name);
  return {names.begin(), names.end()};
}

/// For an angle or a length of an orbit.
Binding orbit_number(double& member) { return number(member, {-1e9, 1e9}); }

}  // namespace

Vec3 vector_from(const Value& value, Bounds bounds) {
  std::vector<double> values = value.numbers(3, bounds);
  values.resize(3, values.front());
  return {values[0], values[1], values[2]};
}

Mat3 matrix_from(const Value& value) {
  const std::vector<double> entries = value.numbers(9);
  if (entries.size() != 9) throw InputError("--{} takes nine numbers, row by row, not {}", value.name, entries.size());
  Mat3 matrix;
  for (int at = 0; at < 9; ++at) matrix.rows[at / 3][at % 3] = entries[at];
  return matrix;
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

OptionGroup ProjectionOptions::group() {
  FileSeries& files = request_.files;
  ct::RtkView& first = orbit_.first;
  Binding folder = input(files.folder);
  folder.pattern = &files.pattern;
  return OptionGroup{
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
       {"--neworigin U,V,W", "Replace the position of the first pixel's centre", coordinates(request_.origin),
        list_of_lengths},
       {"--newspacing U,V,W", "Replace the pixel spacing", coordinates(request_.spacing, positive_lengths),
        list_of_lengths},
       {"--newdirection 9 VALUES", "Replace the direction matrix, row by row", parsed(request_.direction, matrix_from),
        repeats}}}
      .add(corrections());
}

std::vector<Option> ProjectionOptions::corrections() {
  ct::Preprocessing& steps = request_.steps;
  return {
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
      {"--drift", "Correct changes in the source's intensity, by the pixels that always see air", turns_on(steps.drift),
       added_later},
      {"--paganin RATIO", "Retrieve the phase by Paganin's method, for this delta / beta; 100 to 1000 is usual",
       number(steps.delta_beta, {1e-6, 1e9}), added_later},
      {"--energy KEV", "With --paganin: energy of the photons (default as the scan records)",
       number(request_.beam.energy_kev, {1e-3, 1e5}), added_later},
      {"--propagation MM", "With --paganin: sample to detector (default as the scan records, or --sdd less --sid)",
       number(request_.beam.propagation_mm, {1e-9, 1e9}), added_later},
      {"--hardening A", "Correct beam hardening: a line integral p becomes p + A p^2; try 0 to 0.5",
       number(hardening_, {-10, 10}), added_later},
      {"--nolineint", "Take no logarithm of 16-bit counts", turns_off(steps.logarithm)},
      {"--wpc C0,C1,...", "Water precorrection: a polynomial of the line integral", numbers(steps.water_polynomial, 32),
       repeats}};
}

ProjectionsRequest ProjectionOptions::request(const Arguments& arguments, const Path& geometry) const {
  ProjectionsRequest request = corrections_of(arguments);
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
  return request;
}

ProjectionsRequest ProjectionOptions::corrections_of(const Arguments& arguments) const {
  ProjectionsRequest request = request_;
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
  return request;
}

std::vector<Option> OrbitOptions::group() {
  ct::RtkView& first = orbit.first;
  return {{"-f, --first_angle DEGREES", "Gantry angle of the first view (default {})", orbit_number(first.gantry)},
          {"-a, --arc DEGREES", "Arc that the views share, its end left out (default {})", orbit_number(orbit.arc)},
          {"--sid MM", "Source to isocentre (default {})", orbit_number(first.sid)},
          {"--sdd MM", "Source to detector (default {}); 0 for a parallel beam", orbit_number(first.sdd)},
          {"--proj_iso_x MM", "Offset of the detector along its rows", orbit_number(first.offset_x)},
          {"--proj_iso_y MM", "Offset of the detector along the axis", orbit_number(first.offset_y)},
          {"--source_x MM", "Offset of the source along the rows", orbit_number(first.source_x)},
          {"--source_y MM", "Offset of the source along the axis", orbit_number(first.source_y)},
          {"--out_angle DEGREES", "Tilt out of the plane of the orbit, as in laminography",
           orbit_number(first.out_of_plane)},
          {"--in_angle DEGREES", "Roll about the central ray", orbit_number(first.in_plane)},
          {"--rad_cyl MM", "Radius of a cylindrical detector (default {}, flat)", orbit_number(cylinder_radius)},
          {"--feed MM", "Make a helix, centred on the origin, that climbs this far along the axis in each turn",
           orbit_number(feed), added_later}};
}

ct::Geometry OrbitOptions::geometry(int64_t views, const Arguments& arguments) const {
  ct::RtkView first = orbit.first;
  if (is_parallel && arguments.has(&orbit.first.sdd) && first.sdd != 0)
    throw InputError("a parallel beam has no distance from source to detector; leave out --sdd or --parallel");
  if (is_parallel) first.sdd = 0;
  ct::Geometry geometry = ct::circular_geometry(first, views, orbit.arc);
  geometry.cylinder_radius = cylinder_radius;
  if (feed != 0) ct::make_helix(geometry, feed * std::abs(orbit.arc) / 360 / static_cast<double>(views));
  return geometry;
}

}  // namespace twinvox::cli
