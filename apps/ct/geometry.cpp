#include "apps/ct/rtk_options.h"
#include "io/scanner/geometry_xml.h"
#include "run/interrupts.h"

namespace twinvox::cli {

Command geometry_command(CommonOptions& /*common*/) {
  struct Given {
    Path output;
    int64_t views = 0;
    ct::SimpleOrbit orbit{.first = {.sid = 1000, .sdd = 1536}};
    double cylinder_radius = 0;
  };
  const auto given = std::make_shared<Given>();
  ct::RtkView& first = given->orbit.first;
  const OptionGroup options{
      "Geometry",
      {{"-o, --output FILE", "RTK geometry XML", output(given->output), required},
       {"-n, --nproj N", "Number of views", integer(given->views, {1, ct::max_views}), required},
       {"-f, --first_angle DEGREES", "Gantry angle of the first view (default {})", orbit_number(first.gantry)},
       {"-a, --arc DEGREES", "Arc that the views share, its end left out (default {})", orbit_number(given->orbit.arc)},
       {"--sid MM", "Source to isocentre (default {})", orbit_number(first.sid)},
       {"--sdd MM", "Source to detector (default {}); 0 for a parallel beam", orbit_number(first.sdd)},
       {"--proj_iso_x MM", "Offset of the detector along its rows", orbit_number(first.offset_x)},
       {"--proj_iso_y MM", "Offset of the detector along the axis", orbit_number(first.offset_y)},
       {"--source_x MM", "Offset of the source along the rows", orbit_number(first.source_x)},
       {"--source_y MM", "Offset of the source along the axis", orbit_number(first.source_y)},
       {"--out_angle DEGREES", "Tilt out of the plane of the orbit", orbit_number(first.out_of_plane)},
       {"--in_angle DEGREES", "Roll about the central ray", orbit_number(first.in_plane)},
       {"--rad_cyl MM", "Radius of a cylindrical detector (default {}, flat)", orbit_number(given->cylinder_radius)},
       config_option(),
       {"--quiet", "Accepted; this command prints nothing"}}};
  const auto write = [given](const Arguments&) {
    check_writable(given->output);
    ct::Geometry geometry = ct::circular_geometry(given->orbit.first, given->views, given->orbit.arc);
    geometry.cylinder_radius = given->cylinder_radius;
    const std::string text = geometry_xml(geometry);
    const auto held = hold_interrupts();
    write_atomically(given->output, text);
    return ExitCode::done;
  };
  return {.name = "geometry",
          .summary = "Write the geometry of a circular scan, like rtksimulatedgeometry.",
          .example = "twinvox geometry -n 360 --sid 1000 --sdd 1500 --proj_iso_x 120 -o geometry.xml",
          .groups = {options},
          .run = write};
}

}  // namespace twinvox::cli
