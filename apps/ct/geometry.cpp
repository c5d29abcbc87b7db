#include "apps/ct/rtk_options.h"
#include "core/text.h"
#include "io/scanner/geometry_vectors.h"
#include "io/scanner/geometry_xml.h"
#include "run/interrupts.h"

namespace twinvox::cli {
namespace {

struct GeometryArguments : OrbitOptions {
  Path input, output, like;
  int64_t views = 0;
  bool is_quiet = false;
  int axis = 1;
  std::optional<Vec3> pixel;
};

ct::Geometry given_geometry(const GeometryArguments& given, const Arguments& arguments, Findings& findings) {
  const ct::RtkView& first = given.orbit.first;
  arguments.refuse(
      {&given.views, &first.gantry, &given.orbit.arc, &first.sid, &first.sdd, &first.offset_x, &first.offset_y,
       &first.source_x, &first.source_y, &first.out_of_plane, &first.in_plane, &given.cylinder_radius, &given.feed},
      "--{} describes a new geometry; leave it out, or --input");
  ct::Geometry geometry = read_any_geometry(given.input, given.is_parallel, findings);
  if (geometry.pixel_size)
    arguments.refuse({&given.pixel, &given.like}, "the vectors of --input place the pixels already; leave out --{}");
  return geometry;
}

/// The pixels that vectors are written for, if they are known.
std::optional<Grid> pixels_of(const GeometryArguments& given, const ct::Geometry& geometry) {
  if (!given.like.empty()) {
    const Grid detector = require_image(given.like).grid;
    ct::check_detector(detector);
    return detector;
  }
  // The size matters only to how well RTK's parameters must fit, and is that of a large panel.
  constexpr int64_t side = 2048;
  const std::optional<Vec3> pixel = geometry.pixel_size ? geometry.pixel_size : given.pixel;
  return pixel ? std::optional(ct::centred_detector({side, side, 1}, {pixel->x, pixel->y, 1})) : std::nullopt;
}

ct::Geometry with_axis(const GeometryArguments& given, const ct::Geometry& geometry, const Grid& detector) {
  if (geometry.cylinder_radius != 0) throw InputError("a cylindrical detector turns about y; leave out --axis");
  const ct::GantryFrame frame = given.input.empty() ? ct::GantryFrame() : ct::find_gantry_frame(geometry, detector);
  if (!frame.has_axis)
    throw InputError("the views of {} turn about no one axis; leave out --axis", given.input.string());
  return ct::moved(geometry, Affine{transposed(ct::axis_to_y(given.axis))} * frame.from_given);
}

std::string text_of(const GeometryArguments& given, const Arguments& arguments, Findings& findings) {
  arguments.refuse_both(&given.pixel, &given.like);
  if (given.input.empty() && given.views == 0) throw InputError("--nproj N is required; --help shows an example");
  ct::Geometry geometry =
      given.input.empty() ? given.geometry(given.views, arguments) : given_geometry(given, arguments, findings);
  const std::optional<Grid> detector = pixels_of(given, geometry);
  if (arguments.has(&given.axis)) geometry = with_axis(given, geometry, detector.value_or(Grid()));
  if (detector && !is_named_xml(given.output)) return geometry_vectors(geometry, *detector);

  arguments.refuse({&given.pixel, &given.like}, "--{} asks for vectors, which are no XML; name the output .txt");
  const std::string extension = lower_case(given.output.extension().string());
  if (extension == ".txt" || extension == ".csv")
    findings.warn("{} holds RTK's XML; for a table of vectors, give --pixel or --like", given.output.string());
  if (!detector) return geometry_xml(geometry);
  if (!ct::has_rigid_detector(geometry, *detector)) {
    throw InputError(
        "RTK's XML needs rows and columns at right angles, with one pixel size for all views, which {} does not have; "
        "use the vectors themselves",
        given.input.string());
  }
  // RTK's parallel rays run this far to either side of the axis, and vectors give no such length.
  if (geometry.parallel())
    geometry.change_parameters(
        [&](ct::RtkView& view) { view.sid = norm(detector->steps() * to_vector(detector->size)); });
  findings.note(
      "XML holds no pixel size. Use it with images whose spacing is {:.10g},{:.10g} and whose middle lies at 0,0, or "
      "set these with --newspacing and --neworigin",
      detector->spacing.x, detector->spacing.y);
  return geometry_xml(geometry);
}

}  // namespace

Command geometry_command(CommonOptions& /*common*/) {
  const auto given = std::make_shared<GeometryArguments>();
  OptionGroup orbit{"Geometry",
                    {{"-o, --output FILE", "RTK geometry XML or, once the pixels are known, a table of vectors",
                      output(given->output), required},
                     {"-n, --nproj N", "Number of views (required, except with --input)",
                      integer(given->views, {1, ct::max_views})}}};
  orbit.add(given->group()).add({config_option(), {"--quiet", "Print only warnings", turns_on(given->is_quiet)}});
  const auto pixel_from = [](const Value& value) {
    const std::vector<double> sides = value.numbers(2, {1e-12, 1e12});
    return Vec3{sides.front(), sides.back(), 1};
  };
  const OptionGroup vectors{
      "Vectors",
      {{"-i, --input FILE", "Convert this RTK geometry or table of vectors instead", input(given->input), added_later},
       given->parallel_option(),
       {"--pixel U,V", "Write vectors for centred images whose pixels have this size", parsed(given->pixel, pixel_from),
        added_later | takes_fractions},
       {"--like FILE", "Write vectors for these projections, as their header places them", input(given->like),
        added_later},
       {"--axis x|y|z", "Make this the rotation axis: y in RTK, and usually z in ASTRA",
        choice(given->axis, {{"x", 0}, {"y", 1}, {"z", 2}}), added_later}}};
  const auto write = [given](const Arguments& arguments) {
    check_writable(given->output);
    Findings findings;
    const std::string text = text_of(*given, arguments, findings);
    const auto held = hold_interrupts();
    write_atomically(given->output, text);
    for (const std::string& warning : findings.warnings)
      fmt::print(stderr, "twinvox: warning: {}\n", printable(warning));
    for (const std::string& note : findings.notes)
      if (!given->is_quiet) fmt::print("{}\n", note);
    return ExitCode::done;
  };
  return {
      .name = "geometry",
      .summary = "Write the geometry of a circle, a helix or laminography, like rtksimulatedgeometry, or convert one.",
      .example = "twinvox geometry -n 360 --sid 1000 --sdd 1500 --proj_iso_x 120 -o geometry.xml",
      .groups = {orbit, vectors},
      .run = write};
}

}  // namespace twinvox::cli
