#include "apps/ct/rtk_options.h"

#include "core/error.h"
#include "core/text.h"

namespace twinvox {
namespace {

constexpr Bounds positive{1e-12, 1e12};
constexpr Bounds counts{0, 65536};

/// Entries that the list lacks are `rest`.
Size3 sizes_from(const Arguments& arguments, const std::string& name, int64_t rest, double most = max_axis_samples) {
  Size3 sizes{rest, rest, rest};
  std::ranges::copy(arguments.integers(name, 3, {static_cast<double>(rest), most}), sizes.begin());
  return sizes;
}

std::optional<Mat3> matrix_from(const Arguments& arguments, const std::string& name) {
  const std::vector<double> entries = arguments.numbers(name, 9);
  if (entries.empty()) return std::nullopt;
  if (entries.size() != 9) throw InputError("--{} takes nine numbers, row by row, not {}", name, entries.size());
  Mat3 matrix;
  for (int at = 0; at < 9; ++at) matrix.rows[at / 3][at % 3] = entries[at];
  return matrix;
}

ct::Preprocessing preprocessing_from(const Arguments& arguments) {
  ct::Preprocessing steps{.lower_crop = sizes_from(arguments, "lowercrop", 0),
                          .upper_crop = sizes_from(arguments, "uppercrop", 0),
                          .median_radius = sizes_from(arguments, "radius", 0, 32),
                          .median_multiplier = arguments.number("multiplier", {0}).value_or(1),
                          .binning = sizes_from(arguments, "binning", 1),
                          .open_beam = arguments.number("i0", {0}),
                          .dark = arguments.number("idark", {0}),
                          .logarithm = !arguments.has("nolineint"),
                          .water_polynomial = arguments.numbers("wpc", 32)};
  if (steps.dark == 0.0) steps.dark.reset();
  ct::Scatter scatter{.ratio = arguments.number("spr", {0}).value_or(0)};
  scatter.least_count = arguments.number("nonneg", counts).value_or(scatter.least_count);
  scatter.air_count = arguments.number("airthres", {0}).value_or(scatter.air_count);
  if (scatter.ratio != 0 || arguments.has("nonneg")) steps.scatter = scatter;
  return steps;
}

std::optional<SimpleOrbit> orbit_from(const Arguments& arguments) {
  if (!arguments.text("geometry").empty()) {
    for (const char* name : {"sid", "sdd", "arc", "first_angle", "proj_iso_x", "proj_iso_y", "in_angle"})
      if (arguments.has(name))
        throw InputError("--{} describes a scan that has no --geometry; leave one of them out", name);
    return std::nullopt;
  }
  if (!arguments.has("sid") || !arguments.has("sdd"))
    throw InputError("--geometry FILE is required, or else --sid and --sdd; --help shows an example");
  const auto value = [&](const char* name, double fallback = 0) {
    return arguments.number(name, {-1e9, 1e9}).value_or(fallback);
  };
  if (value("sid") == 0 || value("arc", 360) == 0) throw InputError("neither --sid nor --arc may be 0");
  return SimpleOrbit{{.gantry = value("first_angle"),
                      .in_plane = value("in_angle"),
                      .sid = value("sid"),
                      .sdd = value("sdd"),
                      .offset_x = value("proj_iso_x"),
                      .offset_y = value("proj_iso_y")},
                     value("arc", 360)};
}

std::vector<Path> image_list_from(const Arguments& arguments, const std::string& name) {
  const std::string list = arguments.text(name);
  const std::vector<std::string_view> names = words(list, ",");
  if (arguments.has(name) && names.empty()) throw InputError("--{} needs the name of an image", name);
  return {names.begin(), names.end()};
}

Option lengths_option(const char* name, const char* value, const char* help) {
  Option option = list_option(name, value, help);
  option.takes_fractions = true;
  return option;
}

}  // namespace

Option list_option(const char* name, const char* value, const char* help) {
  return {.name = name, .value = value, .help = help, .repeats = true};
}

Option running_option(Option option) {
  option.affects_result = false;
  return option;
}

Option geometry_option() { return {"geometry", "FILE", "RTK geometry XML", 'g', true}; }

Option config_option() {
  return running_option({"config", "FILE", "More options, one 'name = value' a line; the command line wins"});
}

Option hardware_option() {
  return running_option({"hardware", "cpu|cuda", "cpu is --backend cpu; cuda prefers a GPU, as --backend auto does"});
}

std::optional<Vec3> vector_from(const Arguments& arguments, const std::string& name, Bounds bounds) {
  std::vector<double> values = arguments.numbers(name, 3, bounds);
  if (values.empty()) return std::nullopt;
  values.resize(3, values.front());
  return Vec3{values[0], values[1], values[2]};
}

OptionGroup projections_group() {
  return {
      "Projections",
      {{"geometry", "FILE", "RTK geometry XML, Nikon .xtekct, Varian scan XML or Elekta _Frames.xml", 'g'},
       {"path", "FOLDER", "Folder of the projections (required, except with .xtekct or a TrueBeam's Scan.xml)", 'p'},
       {"regexp", "PATTERN", "Regular expression that their names contain (required likewise)", 'r'},
       {"sid", "MM", "In place of --geometry: source to isocentre"},
       {"sdd", "MM", "With --sid: source to detector; 0 for a parallel beam"},
       {"arc", "DEGREES", "With --sid: arc that the views share (default 360); negative turns the other way"},
       {"first_angle", "DEGREES", "With --sid: gantry angle of the first view (default 0)"},
       {"proj_iso_x", "MM", "With --sid: offset of the detector along its rows"},
       {"proj_iso_y", "MM", "With --sid: offset of the detector along the axis"},
       {"in_angle", "DEGREES", "With --sid: roll about the central ray"},
       {"nsort", "", "Order the files by number, not alphabetically"},
       {"submatch", "N", "Group of the pattern that orders them (default 0, the whole match)"},
       {"sinogram", "", "The one 2-D image holds a one-row view in each row"},
       {"component", "N", "Channel to read (default 0)"},
       lengths_option("neworigin", "U,V,W", "Replace the position of the first pixel's centre"),
       lengths_option("newspacing", "U,V,W", "Replace the pixel spacing"),
       list_option("newdirection", "9 VALUES", "Replace the direction matrix, row by row"),
       list_option("lowercrop", "U,V,W", "Columns, rows and views to drop from the start"),
       list_option("uppercrop", "U,V,W", "Columns, rows and views to drop from the end"),
       list_option("radius", "U,V,W", "Radius of a conditional median filter"),
       {"multiplier", "K", "It replaces pixels over K standard deviations from the median (default 1)"},
       list_option("binning", "U,V,W", "Average blocks of pixels; missing entries are 1"),
       {"spr", "RATIO", "Subtract constant scatter with this scatter-to-primary ratio"},
       {"nonneg", "COUNT", "Least count that scatter subtraction leaves (default 20)"},
       {"airthres", "COUNT", "Count above which it takes a pixel for air (default 32000)"},
       {"i0", "COUNT",
        "Open-beam level of counts of any type (default 65535 for 16 bits); 0 estimates it for each 16-bit view"},
       {"idark", "COUNT", "Dark level of counts (default 0)"},
       list_option("flat", "FILE,...", "Images of the open beam, which are averaged; in place of --i0"),
       list_option("dark", "FILE,...", "Images without the beam, which are averaged; needs --flat"),
       {"bad-pixels", "", "Find dead, hot and stuck pixels, and fill them from their neighbours"},
       {"rings", "PIXELS", "Suppress rings up to this many pixels wide; 2 suits most scans"},
       {"nolineint", "", "Take no logarithm of 16-bit counts"},
       list_option("wpc", "C0,C1,...", "Water precorrection: a polynomial of the line integral")}};
}

ProjectionsRequest projections_from(const Arguments& arguments) {
  const std::optional<SimpleOrbit> orbit = orbit_from(arguments);
  if (arguments.has("dark") && !arguments.has("flat"))
    throw InputError("--dark needs --flat; for one dark level, use --idark");
  // g++ 12 destroys a member that is initialised from bare braces twice if a later initialiser throws.
  const FileSeries files{arguments.text("path"), arguments.text("regexp"),
                         static_cast<int>(arguments.integer("submatch", {0, 99}).value_or(0)), arguments.has("nsort")};
  return {.files = files,
          .geometry = arguments.text("geometry"),
          .origin = vector_from(arguments, "neworigin"),
          .spacing = vector_from(arguments, "newspacing", positive),
          .direction = matrix_from(arguments, "newdirection"),
          .component = arguments.integer("component", {0, 255}),
          .sinogram = arguments.has("sinogram"),
          .steps = preprocessing_from(arguments),
          .orbit = orbit,
          .flats = image_list_from(arguments, "flat"),
          .darks = image_list_from(arguments, "dark"),
          .faults = {arguments.has("bad-pixels"), arguments.integer("rings", {0, 64}).value_or(0)}};
}

OptionGroup grid_group(const char* title) {
  return {title,
          {list_option("size", "X,Y,Z", "Samples along each axis (default 256); missing entries repeat the first"),
           list_option("dimension", "X,Y,Z", "The same as --size"),
           lengths_option("spacing", "X,Y,Z", "Distance between samples (default 1); missing entries repeat the first"),
           lengths_option("origin", "X,Y,Z", "Position of the first sample's centre (default centred)"),
           list_option("direction", "9 VALUES", "Direction matrix, row by row (default the identity)"),
           {"like", "FILE", "Take all of these from an image instead"}}};
}

Grid grid_from(const Arguments& arguments) {
  if (arguments.has("like")) return require_image(arguments.text("like")).grid;
  std::vector<int64_t> size =
      arguments.integers(arguments.has("size") ? "size" : "dimension", 3, {1, max_axis_samples});
  size.resize(3, size.empty() ? 256 : size.front());
  Grid grid{.size = {size[0], size[1], size[2]},
            .spacing = vector_from(arguments, "spacing", positive).value_or(Vec3{1, 1, 1}),
            .direction = matrix_from(arguments, "direction").value_or(Mat3())};
  const std::vector<double> origin = arguments.numbers("origin", 3);
  for (int axis = 0; axis < 3; ++axis) {
    grid.origin[axis] =
        axis < std::ssize(origin) ? origin[axis] : -0.5 * grid.spacing[axis] * static_cast<double>(size[axis] - 1);
  }
  return grid;
}

OptionGroup volume_group() {
  OptionGroup group = grid_group("Volume");
  group.options.push_back(position_option());
  return group;
}

Option position_option() {
  return {
      "patient-position", "HFS|HFP|FFS|FFP",
      "The volume is in the frame of a patient who lies so (default HFS for a TrueBeam scan, else the gantry's frame)"};
}

std::optional<ct::PatientPosition> position_from(const Arguments& arguments) {
  if (!arguments.has("patient-position")) return std::nullopt;
  const std::vector<std::string> names(ct::patient_position_names.begin(), ct::patient_position_names.end());
  return static_cast<ct::PatientPosition>(std::ranges::find(names, arguments.choice("patient-position", names)) -
                                          names.begin());
}

Option seed_option() { return {"seed", "N", "Seed of the noise (default 0)"}; }

Option poisson_option() {
  return list_option("poisson", "I0[,MU]", "Add photon noise for I0 counts and MU per unit density (default 0.01879)");
}

ct::Noise noise_from(const Arguments& arguments) {
  if (arguments.has("noise") && arguments.has("gaussian"))
    throw InputError("--noise and --gaussian mean the same; give only one");
  ct::Noise noise{.deviation = arguments.number(arguments.has("noise") ? "noise" : "gaussian", {0}).value_or(0),
                  .seed = static_cast<std::uint64_t>(arguments.integer("seed", {0}).value_or(0))};
  const std::vector<double> poisson = arguments.numbers("poisson", 2, {1e-12, 1e15});
  if (!poisson.empty()) noise.photons = poisson[0];
  if (poisson.size() > 1) noise.attenuation = poisson[1];
  return noise;
}

OptionGroup output_group() {
  return {
      "Output",
      {running_option({"output", "FILE", "Float32 image: .mha, .mhd, .nrrd, .nhdr, .nii, .nii.gz or .tif", 'o', true}),
       running_option({"preview", "FILE", "Also draw the three central slices as a PNG"}),
       running_option(
           {"preview-window", "LOW,HIGH", "Values shown as black and white (default nearly the whole range)"})}};
}

ImageOutput output_from(const Arguments& arguments) {
  ImageOutput output{.path = arguments.text("output"), .like = arguments.text("like")};
  if (arguments.has("preview")) output.preview = {arguments.text("preview")};
  if (const std::vector<double> window = arguments.numbers("preview-window", 2); !window.empty()) {
    if (!output.preview || window.size() != 2 || window[0] >= window[1])
      throw InputError("--preview-window takes a low and a higher value, and needs --preview");
    output.preview->window = {window[0], window[1]};
  }
  return output;
}

}  // namespace twinvox
